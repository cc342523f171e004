"""A request's μ, in any of its spellings, as a checked array."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..problem import Parameter
from ..support import (
    InvalidRequestError,
    MuBatch,
    TooLargeError,
    as_rows,
    in_order,
    is_sequence,
    out_of_range_error,
)
from ._axes import LARGEST

MAX_BATCH = 1_000_000


class MuChecker:
    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._names = tuple(parameters)
        valid = np.array([parameter.valid for parameter in parameters.values()])
        self._low, self._high = valid.clip(-LARGEST, LARGEST).T[:, None].copy()

    def check(self, mu: Any) -> tuple[MuBatch, bool]:
        """The rows, and whether they came as a batch."""
        if hasattr(mu, "keys") and hasattr(mu, "ndim"):
            # A pandas Series or DataFrame: its labels decide, as a mapping's keys do.
            mu = np.transpose(in_order(self._names, mu, "mu"))
        if hasattr(mu, "ndim"):
            is_batch = mu.ndim > 1
        elif is_sequence(mu):
            is_batch = not len(mu) or is_sequence(mu[0]) or isinstance(mu[0], Mapping)
        else:
            is_batch = False
        if not is_batch:
            if (
                len(self._names) == 1
                and is_sequence(mu)
                and not hasattr(mu, "keys")
                and len(mu) > 1
            ):
                raise InvalidRequestError(
                    f"mu needs 1 number ({self._names[0]}), got {len(mu)}. A batch is a list of "
                    "rows, as in [[1], [2]]"
                )
            mu = [in_order(self._names, mu, "mu")]
        elif len(mu) > MAX_BATCH:
            raise TooLargeError(f"mu has {len(mu):,} rows; the limit is {MAX_BATCH:,}. Split it")
        elif not hasattr(mu, "ndim"):
            mu = [in_order(self._names, row, f"mu[{i}]") for i, row in enumerate(mu)]
        rows = as_rows("mu", mu, self._names)

        valid = (self._low <= rows) & (rows <= self._high)
        if np.count_nonzero(valid) < valid.size:
            row, column = np.argwhere(~valid)[0]
            name = f"mu[{row}].{self._names[column]}" if is_batch else f"mu.{self._names[column]}"
            raise out_of_range_error(
                name, rows[row, column], self._low[0, column], self._high[0, column]
            )
        return rows, is_batch
