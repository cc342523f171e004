"""The manual's commands and snippets run as written, but for the port."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda p: p.name
)
def test_a_page_runs(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DLDMF_STORE": str(tmp_path / "store")}
    # These two are what is running this test.
    commands = re.sub(r"(?m)^scripts/(serve|test).*", "", "".join(blocks(page, "sh")))
    if "curl " in commands and not shutil.which("curl"):
        pytest.skip("needs curl")
    with Server(tmp_path / "store") as server:
        for program, text in (
            (sys.executable, "".join(blocks(page, "python"))),
            ("sh", f"set -e\n{commands}"),
        ):
            command = [program, "-c", text.replace(":8000", f":{server.port}")]
            result = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
            )
            assert result.returncode == 0, result.stderr
            assert '"code"' not in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_points_to_exists(page):
    text, tests = (
        page.read_text(encoding="utf-8"),
        "".join(p.read_text(encoding="utf-8") for p in ROOT.glob("tests/*.py")),
    )
    assert [
        name for name in re.findall(r"\b(test_\w+)`", text) if f"def {name}(" not in tests
    ] == []
    assert [
        link
        for link in re.findall(r"\]\(([\w./-]+)[#)]", text)
        if not (page.parent / link).exists()
    ] == []
