"""What users run thousands of solves for: calibration and sensitivity, each on one version."""

from ._calibration import Calibration, calibrate
from ._readings import Readings, read_readings
from ._sensitivity import Sensitivity, sensitivity
from ._signal_files import read_signals

__all__ = [
    "Calibration",
    "Readings",
    "Sensitivity",
    "calibrate",
    "read_readings",
    "read_signals",
    "sensitivity",
]
