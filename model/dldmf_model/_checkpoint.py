"""Checkpoints: a folder with a JSON card, safetensors weights and an ONNX graph. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ._card import FORMAT, Card, Description
from ._errors import CheckpointError, SpecError, first_problem
from ._files import write_durably
from ._spec import Spec

CARD = "card.json"
WEIGHTS = "weights.safetensors"
GRAPH = "network.onnx"
VERSION_LENGTH = 12


@dataclass(frozen=True)
class Checkpoint:
    """A verified checkpoint, wholly in memory: removing its folder cannot disturb a request."""

    card: Card
    spec: Spec
    files: Mapping[str, bytes]

    @classmethod
    def create(cls, description: Description, *, weights: bytes, graph: bytes) -> "Checkpoint":
        files = {WEIGHTS: weights, GRAPH: graph}
        card = description.model_dump(mode="json") | {
            "format": FORMAT,
            "files": {name: _digest(content) for name, content in files.items()},
        }
        card["version"] = _version(card)
        return cls._verify(files | {CARD: json.dumps(card, indent=2).encode() + b"\n"})

    @classmethod
    def read(cls, folder: Path, label: str | None = None) -> "Checkpoint":
        """Read and verify a folder. Errors call it `label`, and by default by its path."""
        try:
            card = (folder / CARD).read_bytes()
            _check_format(json.loads(card))  # First: a newer format may have other files.
            return cls._verify(
                {CARD: card} | {n: (folder / n).read_bytes() for n in (WEIGHTS, GRAPH)}
            )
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
    def _verify(cls, files: dict[str, bytes]) -> "Checkpoint":
        raw = json.loads(files[CARD])
        card = Card.model_validate(raw)
        if card.version != _version(raw):
            raise CheckpointError(f"its {CARD} is corrupt: it does not match its version")
        for name in (WEIGHTS, GRAPH):
            if _digest(files[name]) != card.files.get(name):
                raise CheckpointError(f"{name} is corrupt: it does not match the card's checksum")
        return cls(card, Spec.parse(card.spec), files)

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


def _version(card: dict[str, Any]) -> str:
    """Hashes the card's meaning, so that other line ends or indentation change nothing."""
    rest = {key: value for key, value in card.items() if key != "version"}
    return _digest(json.dumps(rest, sort_keys=True).encode())[:VERSION_LENGTH]
