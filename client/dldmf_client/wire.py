"""The binary format: MessagePack, in which an array is a map of `dtype`, `shape` and `data`."""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

MEDIA_TYPE = "application/vnd.msgpack"
ARRAYS = ("u", "jacobian", "du_dx", "du_dy", "du_dt")

_NUMERIC = {
    np.dtype(order + code).str
    for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()  # noqa: SIM905
    for order in "<>"
}
_EMPTY_BIN, _BIN_32 = b"\xc4\x00", b"\xc6"


def arrays_of(solution: object) -> dict[str, Any]:
    return {name: array for name in ARRAYS if (array := getattr(solution, name)) is not None}


def pack(message: object) -> bytes:
    return msgpack.packb(message, default=_to_plain)


def pack_head(summary: Mapping[str, Any], arrays: int) -> bytes:
    """The start of a message in which so many arrays follow the summary's entries."""
    # A map of up to 15 entries has their count in its first byte.
    packed = pack(summary)
    return bytes([packed[0] + arrays]) + packed[1:]


def pack_array_head(key: str, array: np.ndarray[Any, Any]) -> bytes:
    """An array's entry, up to its bytes. Those can follow uncopied."""
    head = pack({key: {"dtype": array.dtype.str, "shape": array.shape, "data": b""}})[1:]
    return head.removesuffix(_EMPTY_BIN) + _BIN_32 + array.nbytes.to_bytes(4)


def unpack(content: bytes) -> Any:
    """Raises ValueError if `content` is malformed. The arrays that it returns are read-only."""
    return msgpack.unpackb(content, object_hook=_from_plain)


def _to_plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist()  # A masked entry becomes None, which the service refuses.
    array = np.asarray(value)
    if array.ndim and array.dtype.str in _NUMERIC:
        return {"dtype": array.dtype.str, "shape": array.shape, "data": array.tobytes()}
    if array.ndim or array.dtype.str in _NUMERIC:
        return array.tolist()
    raise TypeError(f"cannot send a value of type {type(value).__name__}")


def _from_plain(plain: dict[str, Any]) -> object:
    if not isinstance(plain.get("data"), bytes):
        return plain
    dtype, shape = plain.get("dtype"), plain.get("shape")
    if not (isinstance(dtype, str) and dtype in _NUMERIC):
        raise ValueError("an array's dtype must be a real type, such as '<f8'")
    if not (isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)):
        raise ValueError("an array's shape must be a list of sizes")
    return np.frombuffer(plain["data"], dtype).reshape(shape)
