"""A progress bar for work that runs in stages."""

import sys
from typing import Any, Self

from tqdm import tqdm

_SECONDS_BETWEEN_LOG_UPDATES = 10.0


class ProgressBar:
    """Shows one bar for each stage, on standard error, once `delay` seconds have passed."""

    def __init__(self, delay: float = 0) -> None:
        self._delay = delay
        self._bar: Any = None
        self._stage: str | None = None

    def show(self, stage: str, fraction: float) -> None:
        if stage != self._stage:
            self.__exit__()
            self._stage = stage
            self._bar = tqdm(
                desc=stage,
                total=1.0,
                delay=self._delay,
                initial=fraction,
                miniters=0,
                mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_UPDATES,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            )
        self._bar.update(fraction - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
