"""The `codegen` command in this process, which saves importing sympy for each line."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from codegen.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(arguments):
    with (
        patch.object(sys, "argv", ["codegen", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Outcome(stop.value.code, out.getvalue(), err.getvalue())
