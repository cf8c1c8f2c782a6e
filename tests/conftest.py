import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One empty cache for the whole run, which parallel workers inherit."""
    if "CODEGEN_CACHE" not in os.environ:
        folder = os.environ["CODEGEN_CACHE"] = tempfile.mkdtemp(prefix="codegen-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
