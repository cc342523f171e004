"""Where the fused kernel cannot be used, onnxruntime and numpy give the same answers."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.support import needs_fused

REQUEST = {"mu": [[3, 0.5, 2], [19, 7, 0], [45, 1, 2]], "x": [0, 1, 4], "t": [0.1, 2]}
PROGRAM = """
import json, logging, sys
logging.basicConfig(level="INFO", format="%(message)s")
{obstacle}
import dldmf_model
model = dldmf_model.load("cdr", device="cpu")
found = model.jacobian(**{request}, fallback="none")
print(json.dumps([found.u.tolist(), found.jacobian.tolist(), found.error_absolute]))
assert not model.surrogate.backend._network.is_fused
"""
# Linux's PR_SET_MDWE, as systemd's MemoryDenyWriteExecute sets it.
DENY = """
import ctypes
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):
    sys.exit(77)
"""
REFUSE = """
import llvmlite.binding
def refuse():
    raise PermissionError(13, "cannot allocate executable memory")
llvmlite.binding.check_jit_execution = refuse
"""
OBSTACLES = {
    "turned off": "import os; os.environ['DLDMF_FUSED'] = 'Off'",
    "llvmlite cannot be loaded": "sys.modules['llvmlite'] = None",
    "without AVX2": "import llvmlite.binding as b; b.get_host_cpu_features = lambda: {'avx': True}",
    "cannot allocate executable memory": REFUSE,
    "no native code": DENY,
}


@needs_fused
@pytest.mark.parametrize("cause", OBSTACLES)
def test_the_answers_are_the_same_and_the_log_has_one_line(cdr, cause):
    program = PROGRAM.format(obstacle=OBSTACLES[cause], request=REQUEST)
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    if run.returncode == 77:
        pytest.skip("this kernel cannot deny executable memory")
    assert run.returncode == 0, run.stderr
    (line,) = run.stderr.splitlines()
    assert cause in line
    (u, jacobian, errors), fused = json.loads(run.stdout), cdr.jacobian(**REQUEST, fallback="none")
    np.testing.assert_allclose(u, fused.u, atol=1e-5)
    np.testing.assert_allclose(jacobian, fused.jacobian, atol=1e-5)
    assert errors[:2] == pytest.approx(fused.error_absolute[:2], rel=1e-4)
    assert errors[2] is None
