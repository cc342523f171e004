"""Converting numbers to a model's units, with pint."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from ._arrays import Doubles
from ._errors import InvalidRequestError, quote

_WITHOUT_UNITS = {"t": "s", "x": "m", "y": "m", "z": "m"}
# As loggers spell them. To pint, C and F alone are a coulomb and a farad.
_TEMPERATURES = re.compile(r"(?:[°º˚o]|deg(?:rees?)?\.?[ _]?)? ?([CF])|(℃)|(℉)", re.IGNORECASE)
_TIMES = {"sec": "s", "secs": "s", "mins": "min", "hrs": "h", "std": "h"}
_NO_UNIT = ("", "-", "–", "1")
_UNIT_TEXT = re.compile(r"[\w°º%µ/*·.^() ⁻-]{1,40}")
_POWER_OF_POWER = re.compile(r"(\^|\*\*)\W*\d\W*(\d|\^|\*\*)|\)\s*(\^|\*\*)")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def parse_unit(text: str, *, may_be_temperature: bool = True) -> Any | None:
    """pint's unit, or None if the text names none."""
    text = text.strip()
    if may_be_temperature and (scale := _TEMPERATURES.fullmatch(text)):
        text = "degC" if (scale[1] or scale[0]).upper() in "C℃" else "degF"
    text = _TIMES.get(text.lower(), text).replace("°K", "K")
    if not _UNIT_TEXT.fullmatch(text) or _POWER_OF_POWER.search(text):
        return None
    # W/m2 and kg/m3 are common spellings.
    for spelling in (text, re.sub(r"(?<=[a-z])([23])\b", r"^\1", text), text.lower()):
        with suppress(Exception):  # pint's parser raises errors of many kinds.
            return _registry().parse_units(spelling)
    return None


def converted(
    values: Doubles,
    stated: str | None,
    wanted: str | None,
    label: str,
    name: str,
    *,
    is_difference: bool = False,
) -> Doubles:
    """From the unit `stated` for them to the one `wanted` for the model's `name`.

    Raises:
        InvalidRequestError: They cannot be converted, or the model's unit is needed and unknown.
    """
    if stated is None or stated.strip() in (*_NO_UNIT, wanted or _WITHOUT_UNITS.get(name)):
        return values
    if wanted is None:
        if name in _WITHOUT_UNITS and parse_unit(stated.lower()) == parse_unit(
            _WITHOUT_UNITS[name]
        ):
            return values
        raise InvalidRequestError(
            f"{label} is in {stated}, but the model does not say what unit {name} has. Give it, as "
            f"in --units {name}={_WITHOUT_UNITS.get(name, stated)}, or under [units] in the spec"
        )
    if (target := parse_unit(wanted)) is None:
        raise InvalidRequestError(f"the model's unit of {name}, {quote(wanted)}, is not known")
    source = parse_unit(stated, may_be_temperature=target.is_compatible_with("K"))
    if stated.isupper() and source is not None and not source.is_compatible_with(target):
        source = parse_unit(stated.lower()) or source  # In a header in capitals, S is no siemens.
    if source is None:
        raise InvalidRequestError(
            f"{label} is in {quote(stated)}, which is no known unit. Write one such as {wanted}"
        )
    if not source.is_compatible_with(target):
        if target.is_compatible_with("K") and source.is_compatible_with("degree"):
            raise InvalidRequestError(f"{label} is in {stated}, of no scale. Write °C, °F or K")
        raise InvalidRequestError(
            f"{label} is in {stated}, which cannot be converted to the model's {wanted}"
        )
    found = _registry().convert(values, source, target)
    return found - _registry().convert(0.0, source, target) if is_difference else found
