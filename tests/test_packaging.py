import subprocess
import sys
import sysconfig
import zipfile

import pytest

import dldmf_client
import dldmf_model
from tests.support import ROOT, Server


def build(project, folder):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def isolated(site, code):
    """Python that sees the wheel and its dependencies, but not the editable checkout."""
    paths = [str(site), sysconfig.get_path("purelib")]
    return (sys.executable, "-S", "-I", "-c", f"import sys; sys.path[:0] = {paths}; {code}")


def test_the_wheel_serves_by_itself(tmp_path):
    command = isolated(build(ROOT, tmp_path), "from dldmf_service.cli import main; main()")
    with Server(tmp_path / "store", command=command) as server:
        found = dldmf_client.Client(server.url).solve("cdr", [0, 0, 0], x=[3.14159], t=[1])
    assert found.u.item() == pytest.approx(1, abs=1e-2)


def test_the_client_stands_alone(tmp_path):
    site = build(ROOT / "client", tmp_path)
    assert "torch" not in next(site.glob("*.dist-info/METADATA")).read_text()
    code = "import dldmf_client; print({'torch', 'dldmf_model'} & set(sys.modules))"
    assert subprocess.check_output(isolated(site, code), text=True).strip() == "set()"


@pytest.mark.parametrize("package", [dldmf_client, dldmf_model])
def test_every_public_name_is_chosen(package):
    public = {name for name, value in vars(package).items() if callable(value)}
    assert public == set(package.__all__)
