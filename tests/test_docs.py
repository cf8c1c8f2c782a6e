"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, in an empty folder:

- `python` blocks share one namespace. One whose first line is `# NAME.py` is also saved as NAME.py.
- Of `sh` blocks, the `codegen ...` commands run, and must exit with 0 or with what a comment
  `# exits with N` says.
- Other blocks, `py` among them, are only shown.
"""

import re
import shlex
from itertools import groupby, takewhile
from pathlib import Path

import pytest

from codegen import Status
from codegen.embedded.targets import find_target
from codegen.solvers.lqr import LQR
from codegen.solvers.trajectory import GNMS
from tests.commands import run_command
from tests.support import ROOT, require

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(\w*).*\n((?s:.*?))^\1```", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


def blocks(page):
    """The language, the number of lines above, and the text of each fenced block."""
    text = page.read_text("utf-8")
    for found in BLOCK.finditer(text):
        indent, language, body = found.groups()
        yield language, text.count("\n", 0, found.start(3)), re.sub(f"(?m)^{indent}", "", body)


def commands(script):
    """The arguments of each `codegen` command, with the status that it must exit with."""
    for line in script.replace("\\\n", " ").splitlines():
        status = re.search(r"# exits with (\d)", line)
        words = shlex.split(line, comments=True) if "codegen " in line else []
        for _, group in groupby(words, lambda word: word in ("&&", "|")):
            program, *arguments = takewhile(lambda word: word != ">", group)
            if Path(program).name == "codegen":
                yield arguments, int(status[1]) if status else 0


def require_target(arguments):
    if "--target" in arguments:
        target = find_target(arguments[arguments.index("--target") + 1], "float32")
        require(target.compiler[0], *target.emulator[:1])


@each_page
def test_the_examples_run(page, in_empty_folder, monkeypatch):
    monkeypatch.syspath_prepend(in_empty_folder)
    namespace = {"__name__": "__page__"}
    for language, lines_above, body in blocks(page):
        if language == "python":
            if file := re.match(r"# (\S+\.py)\n", body):
                Path(file[1]).write_text(body, "utf-8")
            exec(compile("\n" * lines_above + body, page, "exec"), namespace)
        elif language == "sh":
            for arguments, status in commands(body):
                require_target(arguments)
                outcome = run_command(arguments)
                assert outcome.status == status, f"codegen {shlex.join(arguments)}\n{outcome.err}"


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_references_name_every_option_status_and_flag():
    python, cli = (prose(ROOT / "docs" / name) for name in ("python.md", "cli.md"))
    names = [*GNMS.option_table, *LQR.option_table, *(set(Status) - {Status.RUNNING})]
    assert [name for name in names if f"`{name}`" not in python] == []
    for command in ("new", "build", "solve", "simulate"):
        flags = re.findall(r"(?m)^  (--?\w+)", run_command([command, "--help"]).out)
        assert len(flags) > 1 and [flag for flag in flags if flag not in cli] == []


def test_commands_are_found_wherever_a_page_may_put_them():
    script = """
pip install . && .venv/bin/codegen new 'my cart'  # it's new
codegen solve a.py \\
    --json > plan.json  # exits with 1
cc main.c  # not codegen itself
"""
    assert list(commands(script)) == [(["new", "my cart"], 0), (["solve", "a.py", "--json"], 1)]
