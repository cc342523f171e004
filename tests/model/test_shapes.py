import subprocess
import sys

import pytest

from tests.support import ROOT

CONTRACTS = [
    "problem/test_domain.py",
    "spaces",
    "solvers/test_solver_contract.py",
    "serving/test_options.py",
]


@pytest.mark.slow
def test_arrays_have_the_shapes_in_their_annotations():
    """The checks slow every call, so they run in a process of their own, on the seams' tests."""
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "tests.shapes"]
    command += [
        "--jaxtyping-packages=dldmf_model,tests.shapes.check",
    ]
    command += ["-k", "not blows_up"]  # It takes long, and calls nothing that the others do not.
    command += [f"tests/model/{path}" for path in CONTRACTS]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-4000:]
