import os

import pytest
from hypothesis import settings

import dldmf_model
from dldmf_client import Client
from tests.support import ROOT, Server, heat_spec

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test may touch the user's store, or be steered by their settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DLDMF_")]:
            if name != "DLDMF_FUSED":  # The servers must use the same kernel as this process.
                patch.delenv(name)
        patch.setenv("DLDMF_STORE", str(tmp_path_factory.mktemp("default-store")))
        yield


@pytest.fixture(scope="session")
def cdr():
    return dldmf_model.load("cdr", device="cpu")


@pytest.fixture
def store(tmp_path):
    return dldmf_model.Store(tmp_path / "store")


@pytest.fixture(scope="session")
def heat(tmp_path_factory):
    """A checkpoint trained here and now, with a parameter in its initial condition."""
    from dldmf_training import train

    store = dldmf_model.Store(tmp_path_factory.mktemp("heat"))
    return train(heat_spec(), store, steps=1000, device="cpu")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served")) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def walls(tmp_path_factory):
    """A store with the two walls of the examples, from the fewest runs on any machine."""
    from dldmf_training import train

    store = dldmf_model.Store(tmp_path_factory.mktemp("walls"))
    for name in ("layered-wall", "radiating-wall"):
        train(dldmf_model.Spec.read(ROOT / f"examples/{name}.toml"), store, minutes=1e-6)
    return store
