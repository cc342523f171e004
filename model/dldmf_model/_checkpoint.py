"""Checkpoints: a folder with a JSON card, safetensors weights and ONNX graphs. No pickle."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ._card import FORMAT, Card, Description
from ._errors import CheckpointError, SpecError, first_problem, quote
from ._files import write_durably
from ._spec import Spec

CARD = "card.json"
WEIGHTS = "weights.safetensors"
GRAPH = "network.onnx"
STEP_GRAPH = "step.onnx"
ERROR_MODEL = "error_model.safetensors"
VERSION_LENGTH = 12

_FILE_NAME = re.compile(r"\w+\.\w+")


def data_file(field: str) -> str:
    return f"initial_{field}.npy"


@dataclass(frozen=True)
class Checkpoint:
    """A verified checkpoint, wholly in memory: removing its folder cannot disturb a request."""

    card: Card
    spec: Spec
    files: Mapping[str, bytes]

    @classmethod
    def create(cls, description: Description, files: Mapping[str, bytes]) -> "Checkpoint":
        digests = {name: _digest(content) for name, content in files.items() if name != CARD}
        card = description.model_dump(mode="json", include=set(Description.model_fields))
        card |= {"format": FORMAT, "files": digests}
        text = json.dumps(card | {"version": _version(card)}, indent=2) + "\n"
        return cls._verify({**files, CARD: text.encode()}.__getitem__)

    @classmethod
    def read(cls, folder: Path, label: str | None = None) -> "Checkpoint":
        """Read and verify a folder. Errors call it `label`, and by default by its path."""
        try:
            return cls._verify(lambda name: (folder / name).read_bytes())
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

        for name in (WEIGHTS, GRAPH, ERROR_MODEL, *card.files):
            verified(name)
        spec = Spec.parse(card.spec, lambda field, _: verified(data_file(field)))
        if card.name != spec.name:  # The spec's name is known to be safe as a folder's.
            raise CheckpointError(f"its {CARD} is corrupt: its name is not its spec's")
        return cls(card, spec, files)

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
