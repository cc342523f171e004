"""Finding the jumps, kinks and narrow peaks of a spec's formulas, by interval arithmetic."""

from ._detail import Detail, DetailFinder, SpecDetail, SpecDetailFinder
from ._scan import Scan, TooIntricateError, nonlinear_parts, scan_lines

__all__ = [
    "Detail",
    "DetailFinder",
    "Scan",
    "SpecDetail",
    "SpecDetailFinder",
    "TooIntricateError",
    "nonlinear_parts",
    "scan_lines",
]
