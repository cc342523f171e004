"""A logger's timestamps, as seconds from a start."""

import re
import warnings
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import Doubles, InvalidRequestError, quote

_DAY = 86400.0
_LONGEST_PAUSE = 20 * _DAY  # Read in the wrong order, the next day lies a month away.
_UNORDERED = r"(?:[A-Za-z]+,? )?\d{1,2}[/-]\d{1,2}[/-]\d{2}(?:\d\d)?\b"
_DOTTED = r"(?:[A-Za-z]+,? )?\d{1,2}\. ?\d{1,2}\. ?\d{2}"
_OFFSET = r"\d:\d\d(?::[\d.]+)?(?: ?[AaPp][Mm])? ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)$"
_ZONES = {"WET": 0, "BST": 1, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2}
_ZONES |= {"EEST": 3, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}


class Clock(NamedTuple):
    """How to read timestamps."""

    start: Any = None
    """The time of t = 0. By default it is the first in the table."""
    timezone: str | None = None
    """That of timestamps which state none, such as Europe/Berlin."""
    date_order: Literal["dmy", "mdy"] | None = None


def seconds_since_start(text: Any, clock: Clock) -> tuple[Float64[ndarray, " row"], Any]:
    """From a Series of text by row. Also returns the start, as a Timestamp."""
    plain, orders = _plain(text), [False]
    if clock.date_order or plain.str.match(_DOTTED).any():
        orders = [clock.date_order != "mdy"]
    elif plain.str.match(_UNORDERED).any():
        orders = [True, False]
    parsed = [_parsed(plain, is_day_first=order) for order in orders]
    if not (valid := [own for own in parsed if own.notna().all()]):
        row = max(own.isna().idxmax() for own in parsed)
        shown = quote(text[row]) if text[row] else "blank"
        raise InvalidRequestError(
            f"row {row}, column t is {shown}; expected a number or a time like the others"
        )
    has_offset = plain.str.contains(_OFFSET)
    if has_offset.any() and not has_offset.all():
        raise InvalidRequestError(
            f"row {has_offset.idxmax()} has a time zone, and row {has_offset.idxmin()} has none"
        )
    stated = plain.iloc[0] if has_offset.any() else None
    found = [_from_start(own, stated, clock) for own in valid]
    if found[1:] and not np.array_equal(found[0][0], found[1][0]):
        is_within_days = valid[0].dt.time.nunique() > 1
        found = [own for own in found if is_within_days and _has_no_pause(own[0])]
        if len(found) != 1:
            raise InvalidRequestError(
                f"row {text.index[0]} has the date {quote(text.iloc[0])}, and no row tells the day "
                "from the month. Give --date-order dmy or mdy, or write dates as 2026-01-31"
            )
    return found[0]


def _has_no_pause(t: Doubles) -> bool:
    return bool(np.diff(np.union1d(t, [0.0])).max(initial=0) < _LONGEST_PAUSE)


def _plain(text: Any) -> Any:
    """With zones as offsets, and with a point before the fraction of a second."""
    text = text.str.replace(r"(?<=:\d\d),(?=\d+)", ".", regex=True).str.replace(
        r"\s+", " ", regex=True
    )
    # To dateutil, UTC+1 is an hour behind, as in POSIX. No logger means that.
    text = text.str.replace(r"(?:UTC|GMT)(?=[+-])", "", regex=True)
    return text.str.replace(
        rf" ({'|'.join(_ZONES)})$", lambda zone: f" {_ZONES[zone[1]]:+03d}00", regex=True
    )


def _parsed(text: Any, *, is_day_first: bool) -> Any:
    """In UTC, with NaT for what is no time. A time with no zone is taken as it stands."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    found = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    with warnings.catch_warnings(action="ignore"):
        if (rest := found.isna()).any():
            layout = guess_datetime_format(text[rest].iloc[0], is_day_first) or "mixed"
            options = {"dayfirst": is_day_first, "errors": "coerce", "utc": True}
            found = found.fillna(pd.to_datetime(text[rest], format=layout, **options))
        if (rest := found.isna() & text.str.contains(r"\d.*\d{2}")).any():
            found = found.fillna(pd.to_datetime(text[rest], format="mixed", **options))
    # pandas takes the other order where this one fails, which would mix the two.
    leading = pd.to_numeric(text.str.extract(r"^\D*(\d{1,2})[./-] ?\d{1,2}[./-]")[0])
    return found.where(
        leading.isna() | (leading == (found.dt.day if is_day_first else found.dt.month))
    )


def _from_start(stamps: Any, stated: str | None, clock: Clock) -> tuple[Doubles, Any]:
    """`stated` is the first timestamp, if they have zones."""
    import pandas as pd

    try:
        zone = clock.timezone or (stated and pd.Timestamp(stated).tz) or None
        if not stated:
            stamps = stamps.dt.tz_localize(None)
            once = stamps[stamps != stamps.shift()]  # A long table has each time in several rows.
            stamps = once.dt.tz_localize(zone, ambiguous="infer").reindex(stamps.index).ffill()
        start = stamps.min() if clock.start is None else _start(clock)
        start = start if start.tz else start.tz_localize(zone)
    except InvalidRequestError:
        raise
    except (ValueError, KeyError) as error:
        raise InvalidRequestError(f"the times do not suit the time zone: {error}") from None
    if start.tz and not zone:
        raise InvalidRequestError(
            "the start has a time zone, and the table has none. Give --timezone"
        )
    return (stamps - start).dt.total_seconds().to_numpy(), start


def _start(clock: Clock) -> Any:
    import pandas as pd

    if not isinstance(clock.start, str):
        return pd.Timestamp(clock.start)
    text = _plain(pd.Series([clock.start.strip()])).item()
    is_unclear = re.match(_UNORDERED, text) and not clock.date_order
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        is_day_first = not re.match(r"\d{4}", text) and clock.date_order != "mdy"
        found = pd.to_datetime(text, dayfirst=is_day_first)
        if re.search(r"\d{4}", text) and not (is_unclear and found != pd.to_datetime(text)):
            return found
    raise InvalidRequestError(f"the start is {quote(clock.start)}; write it as 2026-01-31 08:00")
