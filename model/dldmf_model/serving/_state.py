"""A snapshot as text that any replica can carry on from: dldmf1:MODEL:TIME:KIND:BASE64:CRC32."""

import binascii
import hashlib
import math
import zlib
from collections.abc import Mapping
from itertools import chain

import numpy as np
import safetensors.numpy

from ..problem import Profile, Sampled, Snapshot, Spec, learned_outputs
from ..support import Doubles, InvalidRequestError, TooLargeError, quote

MAX_STATE_LENGTH = 2**24
_FORMAT = "dldmf1"


class StateCodec:
    """Writes and reads the states of one version of a model.

    Args:
        reference: NAME@VERSION, or None for a spec, which is known by its content.
        latent_size: That of its projected dynamics, if it has them.
    """

    def __init__(self, spec: Spec, reference: str | None, latent_size: int = 0) -> None:
        digest = hashlib.sha256(b"".join([spec.text.encode(), *spec.data.values()])).hexdigest()
        self._spec, self._owner = spec, reference or f"{spec.name}@spec-{digest[:12]}"
        self._ranges, self._latent_size = 2 * len(learned_outputs(spec)), latent_size

    def write(self, t: float, snapshot: Snapshot) -> str:
        if snapshot.latent is not None:
            kind, content = "latent", snapshot.ranges.tobytes() + snapshot.latent.tobytes()
        else:
            arrays = {"ranges": snapshot.ranges}
            for index, own in enumerate(chain(*snapshot.fields)):
                parts = vars(own) if isinstance(own, Profile) else {"samples": own}
                arrays |= {f"{key}{index}": np.ascontiguousarray(a) for key, a in parts.items()}
            kind, content = "fields", safetensors.numpy.save(arrays)
        payload = binascii.b2a_base64(content, newline=False).decode()
        text = f"{_FORMAT}:{self._owner}:{t!r}:{kind}:{payload}"
        return f"{text}:{zlib.crc32(text.encode()):x}"

    def read(self, state: object, label: str = "state") -> tuple[float, Snapshot]:
        """Its time and its snapshot. Raises an `InvalidRequestError` that names the cause."""
        if not (isinstance(state, str) and state.lstrip().startswith(_FORMAT[:-1])):
            raise InvalidRequestError(
                f"{label} is {quote(state)}; give the `state` of an earlier answer, unchanged"
            )
        if len(state) > MAX_STATE_LENGTH:
            raise TooLargeError(f"{label} is over the limit of {MAX_STATE_LENGTH:,} characters")
        text, _, checksum = state.strip().rpartition(":")
        damaged = f"{label} is damaged: it was changed or cut short. Use an earlier one"
        if (
            not text.isascii()
            or checksum != f"{zlib.crc32(text.encode()):x}"
            or text.count(":") != 4
        ):
            raise InvalidRequestError(damaged)
        version, owner, t, kind, payload = text.split(":")
        if version != _FORMAT:
            raise InvalidRequestError(f"{label} is from a newer release. Upgrade dldmf")
        if owner != self._owner:
            raise InvalidRequestError(
                f"{label} is from {owner[:80]}, and this is {self._owner}. Carry on with that "
                "version, or start this one from its field with `initial`"
            )
        try:
            content = binascii.a2b_base64(payload)
            snapshot = self._latent(content) if kind == "latent" else self._fields(content)
            if 0 <= float(t) < math.inf:
                return float(t), snapshot
        except (ValueError, KeyError, safetensors.SafetensorError):
            pass
        raise InvalidRequestError(damaged)

    def _latent(self, content: bytes) -> Snapshot:
        numbers = np.frombuffer(content)
        latent = numbers[self._ranges :]
        # Compiled loops take it, and they check no index.
        if not (0 < len(latent) == self._latent_size and math.isfinite(latent.dot(latent))):
            raise ValueError
        return Snapshot(numbers[: self._ranges].reshape(-1, 2), latent)

    def _fields(self, content: bytes) -> Snapshot:
        arrays = {key: own.astype(float) for key, own in safetensors.numpy.load(content).items()}
        ranges = arrays.pop("ranges").reshape(self._ranges // 2, 2)
        if not all(own.size and np.isfinite(own).all() for own in arrays.values()):
            raise ValueError
        found = [self._field(arrays, index) for index in range(2 * len(self._spec.fields))]
        return Snapshot(ranges, None, list(zip(found[::2], found[1::2], strict=True)))

    def _field(self, arrays: Mapping[str, Doubles], index: int) -> Sampled:
        domain = self._spec.domain
        if (samples := arrays.get(f"samples{index}")) is not None:
            if samples.ndim != len(domain.axes) or min(samples.shape) < 2:
                raise ValueError
            return samples
        edges, series = arrays[f"edges{index}"].ravel(), arrays[f"series{index}"]
        is_mesh = (np.diff(edges) > 0).all() and (edges[0], edges[-1]) == domain.intervals[0]
        is_mesh &= domain.fold(0, edges[-1:]) == edges[-1]  # Its last edge is not its first.
        if not (
            is_mesh and series.ndim == 2 and len(series) == len(edges) - 1 and series[0].size < 16
        ):
            raise ValueError
        return Profile(edges, series)
