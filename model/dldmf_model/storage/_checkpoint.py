"""Checkpoints: a folder with a JSON card, safetensors weights and ONNX graphs. No pickle."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from ..problem import OUTLINE, Spec
from ..spaces import Projection, ReducedBasis
from ..support import Array, CheckpointError, SpecError, first_problem, quote, write_durably
from ._basis_file import read_basis
from ._card import FORMAT, Card, Description
from ._error_file import read_error_model
from ._projection_file import read_projection

CARD = "card.json"
WEIGHTS = "weights.safetensors"
BASIS = "basis.safetensors"
RUNS = "runs.safetensors"
"""A model from data keeps its runs' coefficients, for fine-tuning."""
PROJECTION = "projection.safetensors"
"""All that projected dynamics need. They have no weights, graph or error model."""
GRAPH = "network.onnx"
STEP_GRAPH = "step.onnx"
ERROR_MODEL = "error_model.safetensors"
REMEASURED = "error_model_2.safetensors"
"""Lies beside a format 1 checkpoint. It is no part of the card, so the version keeps its name."""
VERSION_LENGTH = 12

_FILE_NAME = re.compile(r"\w+\.\w+")


def data_file(key: str) -> str:
    """The file for an entry of `Spec.data`."""
    return key if key == OUTLINE else f"initial_{key}.npy"


@dataclass(frozen=True)
class Checkpoint:
    """A verified checkpoint, wholly in memory: removing its folder cannot disturb a request."""

    card: Card
    spec: Spec
    files: Mapping[str, bytes]
    reduced_basis: ReducedBasis | None = None
    """That of a network which was fitted to runs."""
    projection: Projection | None = None

    @property
    def is_measured(self) -> bool:
        return self.projection is not None or self.error_model is not None

    @property
    def error_model(self) -> bytes | None:
        """None for format 1 until it is measured again: its own covers only the RMS."""
        return self.files.get(REMEASURED if self.card.format == 1 else ERROR_MODEL)

    def remeasured(self, error_model: bytes) -> "Checkpoint":
        """The same format 1 version, with an error model of today's kind."""
        arrays = safetensors.numpy.load(error_model)
        sealed = safetensors.numpy.save(arrays | {"seal": _seal(self.card, arrays)})
        return replace(self, files={**self.files, REMEASURED: sealed})

    def with_measurement_at(self, path: Path) -> "Checkpoint":
        """With that `REMEASURED` file, if this version needs one, and it is its own and whole."""
        if not self.is_measured:
            with suppress(OSError, KeyError, safetensors.SafetensorError):
                arrays = safetensors.numpy.load(content := path.read_bytes())
                if np.array_equal(arrays.pop("seal"), _seal(self.card, arrays)):
                    return replace(self, files={**self.files, REMEASURED: content})
        return self

    @classmethod
    def create(cls, description: Description, files: Mapping[str, bytes]) -> "Checkpoint":
        files = {name: content for name, content in files.items() if name not in (CARD, REMEASURED)}
        digests = {name: _digest(content) for name, content in files.items()}
        card = description.model_dump(mode="json", include=set(Description.model_fields))
        card |= {"format": FORMAT, "files": digests}
        text = json.dumps(card | {"version": _version(card)}, indent=2) + "\n"
        return cls._verify({**files, CARD: text.encode()}.__getitem__)

    @classmethod
    def read(cls, folder: Path, label: str | None = None) -> "Checkpoint":
        """Read and verify a folder. Errors call it `label`, and by default by its path."""
        try:
            found = cls._verify(lambda name: (folder / name).read_bytes())
            return found.with_measurement_at(folder / REMEASURED)
        except OSError as error:
            reason = f"{Path(error.filename or '').name} cannot be read: {error.strerror}"
        except ValidationError as error:
            reason = f"its card is corrupt: {first_problem(error)}"
        except (CheckpointError, SpecError) as error:
            reason = str(error)
        except (ValueError, RecursionError):
            reason = f"its {CARD} is corrupt: not valid JSON"
        raise CheckpointError(f"the checkpoint {label or folder} is refused: {reason}")

    @classmethod
    def _verify(cls, read: Callable[[str], bytes]) -> "Checkpoint":
        files = {CARD: read(CARD)}
        raw = json.loads(files[CARD])
        _check_format(raw)
        card = Card.model_validate(raw)
        if card.version != _version(raw):
            raise CheckpointError(f"its {CARD} is corrupt: it does not match its version")

        def verified(name: str) -> bytes:
            if not _FILE_NAME.fullmatch(name):
                raise CheckpointError(f"its {CARD} is corrupt: it names the file {quote(name)}")
            if name not in files:
                files[name] = read(name)
                if _digest(files[name]) != card.files.get(name):
                    raise CheckpointError(f"{name} is corrupt: it does not match its checksum")
            return files[name]

        is_projected = card.network.dynamics == "projected"
        for name in (
            *([PROJECTION] if is_projected else [WEIGHTS, GRAPH, ERROR_MODEL]),
            *card.files,
        ):
            verified(name)
        spec = Spec.stored(card.spec, lambda field, _: verified(data_file(field)))
        if card.name != spec.name:  # The spec's name is known to be safe as a folder's.
            raise CheckpointError(f"its {CARD} is corrupt: its name is not its spec's")
        if is_projected:
            return cls(card, spec, files, None, read_projection(spec, files[PROJECTION]))
        if card.format > 1:
            read_error_model(spec, files[ERROR_MODEL])
        if card.training.settings.loss != "runs":
            return cls(card, spec, files)
        return cls(card, spec, files, read_basis(spec, card.network.modes, verified(BASIS)))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, content in self.files.items():
            write_durably(folder / name, content)


def _check_format(card: object) -> None:
    found = card.get("format") if isinstance(card, dict) else None
    if not isinstance(found, int) or found < 1:
        raise CheckpointError(f"its {CARD} is corrupt: it has no format number")
    if found > FORMAT:
        raise CheckpointError(
            f"it has the newer format {found}, and this release reads up to {FORMAT}. Upgrade dldmf"
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal(card: Card, arrays: Mapping[str, Array]) -> Array:
    """A checksum of the arrays that also ties them to their version."""
    digest = hashlib.sha256(card.reference.encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name}{values.dtype}{values.shape}".encode() + values.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _version(card: dict[str, Any]) -> str:
    """Hashes the card's meaning, so that other line ends or indentation change nothing."""
    rest = {key: value for key, value in card.items() if key != "version"}
    return _digest(json.dumps(rest, sort_keys=True).encode())[:VERSION_LENGTH]
