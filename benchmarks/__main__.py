"""Rebuild every table of docs/accuracy.md. Arguments go to `benchmarks.equations`."""

from . import accuracy, equations, runs
from .baselines.__main__ import main as baselines

accuracy.main()
baselines()
equations.main()
for name in runs.TRUTHS:
    runs.report(name, 2)
