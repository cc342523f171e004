"""The manual's commands and snippets run as written, but for the port, and print what it says.

Each `print` in a snippet is followed by its output, as comments. There a number must be right to
its last digit or to 1%, and `...` stands for anything.
"""

import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import ROOT, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"(?<![\w.@])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?!\w)")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def shown_output(snippet):
    """The comments that end a line with `print`, or follow it."""
    lines, is_output = [], False
    for line in snippet.splitlines():
        code, _, comment = line.partition("# ")
        is_output = "print(" in code or (is_output and not code.strip() and bool(comment))
        if is_output and comment:
            lines.append(comment)
    return "\n".join(lines)


def assert_shows(printed, shown):
    numbers = NUMBER.findall(shown)
    pattern = re.escape(re.sub(r"\s", "", NUMBER.sub("\0", shown)))
    pattern = pattern.replace(re.escape("..."), ".*?").replace("\0", r"([-+.e\d]+)¦")
    marked = re.sub(r"\s", "", NUMBER.sub(r"\g<0>¦", printed))
    match = re.fullmatch(pattern, marked)
    assert match, printed
    for found, written in zip(match.groups(), numbers, strict=True):
        last_digit = 10.0 ** Decimal(written).as_tuple().exponent if set(written) & set(".e") else 0
        assert float(found) == pytest.approx(float(written), abs=last_digit, rel=0.01), printed


def run_page(page, folder):
    """What its Python snippets print, and what its commands do."""
    (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DLDMF_STORE": str(folder / "store")}
    # These two are what is running this test.
    commands = re.sub(r"(?m)^scripts/(serve|test).*", "", "".join(blocks(page, "sh")))
    if "curl " in commands and not shutil.which("curl"):
        pytest.skip("needs curl")
    printed = []
    with Server(folder / "store") as server:
        for program, text in (
            (sys.executable, "".join(blocks(page, "python"))),
            ("sh", f"set -e\n{commands}"),
        ):
            command = [program, "-c", text.replace(":8000", f":{server.port}")]
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )
            assert result.returncode == 0, result.stderr
            assert '"code"' not in result.stdout
            printed.append(result.stdout)
    return printed


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda p: p.name
)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    by_python, by_commands = run_page(page, tmp_path)
    assert_shows(by_python, shown_output("".join(blocks(page, "python"))))
    for shown in blocks(page, "(?:json|text)"):
        assert_shows(by_commands, f"...{shown}...")


@pytest.mark.parametrize("printed", ["(2, 3) 0.26", "(2, 4) 0.25", "[2, 3] 0.25", "(2, 3) 0.25 x"])
def test_a_wrong_output_is_noticed(printed):
    assert_shows("(2, 3) 0.2496", "(2, ...) 0.250")
    with pytest.raises(AssertionError):
        assert_shows(printed, "(2, 3) 0.250")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_points_to_exists(page):
    text, tests = (
        page.read_text(encoding="utf-8"),
        "".join(p.read_text(encoding="utf-8") for p in ROOT.glob("tests/**/*.py")),
    )
    assert [
        name for name in re.findall(r"\b(test_\w+)`", text) if f"def {name}(" not in tests
    ] == []
    assert [
        link
        for link in re.findall(r"\]\(([\w./-]+)[#)]", text)
        if not (page.parent / link).exists()
    ] == []
