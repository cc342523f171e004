"""The store: a folder of immutable checkpoints that any number of processes may share."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from ..problem import MODEL_NAME
from ..support import (
    CheckpointError,
    ConflictError,
    ModelNotFoundError,
    listing,
    move_durably,
    quote,
    unknown,
    write_durably,
)
from ._card import Card
from ._checkpoint import REMEASURED, VERSION_LENGTH, Checkpoint

BUNDLED = Path(__file__).parent.parent / "bundled"
# The errors of the format 1 versions that earlier releases bundled, as NAME@VERSION.safetensors.
_REMEASURED = Path(__file__).parent.parent / "remeasured"

_NAME = re.compile(MODEL_NAME)
_VERSION = re.compile(f"[0-9a-f]{{{VERSION_LENGTH}}}")
_DEFAULT = "default"
LOCK_SECONDS = 10
"""Changes take milliseconds, so a lock held this long belongs to a frozen process."""


@dataclass(frozen=True)
class Entry:
    """One stored version: its card, or the reason why it is refused."""

    name: str
    version: str
    is_default: bool
    card: Card | None
    error: str | None
    is_measured: bool = False

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Store:
    """Checkpoints in `models/NAME/VERSION`, and in `models/NAME/default` what a bare name means.

    Changes take a lock and become visible in one rename, so readers need no lock. Bundled
    checkpoints are copied in, and are their names' defaults until another version is promoted.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        chosen = root or os.environ.get("DLDMF_STORE") or user_data_path("dldmf", appauthor=False)
        self.root = Path(chosen).expanduser().absolute()
        self._models = self.root / "models"
        bundled = [Checkpoint.read(card.parent) for card in sorted(BUNDLED.glob("*/card.json"))]
        self._bundled = {checkpoint.card.name: checkpoint.card.version for checkpoint in bundled}
        for checkpoint in bundled:
            self.add(checkpoint)

    def resolve(self, reference: str) -> tuple[str, str]:
        """The name and version that `NAME` or `NAME@VERSION` means now."""
        name, pinned, version = reference.partition("@")
        if _NAME.fullmatch(name):
            version = version if pinned else self._default(name)
            # Plain strings: this runs for every request, and pathlib would double its cost.
            if _VERSION.fullmatch(version) and os.access(
                f"{self._models}/{name}/{version}", os.F_OK
            ):
                return name, version
            if not pinned and version != self._default(name):
                return self.resolve(name)  # Another was promoted, and this one removed, just now.
            if versions := self._versions(name):
                wanted = f"version {quote(version)}" if pinned else "default version; promote one"
                raise ModelNotFoundError(
                    f"the model {name!r} has no {wanted}. Its versions: {listing(versions)}"
                )
        raise ModelNotFoundError(unknown("model", name, self._names()))

    def read(self, reference: str) -> Checkpoint:
        while True:
            found = self.resolve(reference)
            with suppress(ModelNotFoundError):  # Removed just now; the name may mean another.
                return self._read(*found)

    def entries(self) -> list[Entry]:
        found = []
        for name in self._names():
            default = self._default(name)
            for version in self._versions(name):
                try:
                    checkpoint = self._read(name, version)
                    state = (checkpoint.card, None, checkpoint.is_measured)
                    found.append(Entry(name, version, version == default, *state))
                except CheckpointError as refusal:
                    found.append(Entry(name, version, version == default, None, str(refusal)))
                except ModelNotFoundError:
                    continue
        return found

    def probe(self) -> None:
        """Raise OSError unless the store can be read."""
        next(self._models.iterdir(), None)

    def add(self, checkpoint: Checkpoint) -> str:
        """Publish a version, or mend a damaged copy of it. A name's first one is its default."""
        reference = checkpoint.card.reference
        if not self.holds(reference):
            with self._change() as scratch:
                if not self.holds(reference):
                    self._publish(checkpoint, scratch)
        if REMEASURED in checkpoint.files and self.read(reference).error_model is None:
            self.keep_measurement(checkpoint)
        return reference

    def keep_measurement(self, checkpoint: Checkpoint) -> None:
        """Put what `Checkpoint.remeasured` added beside the stored version."""
        with self._change():
            folder = self._models.joinpath(*self.resolve(checkpoint.card.reference))
            write_durably(folder / REMEASURED, checkpoint.files[REMEASURED])

    def measured_at(self, name: str, version: str) -> int | None:
        """When `keep_measurement` last wrote for a version: a quick way to notice that it has."""
        try:
            return (self._models / name / version / REMEASURED).stat().st_mtime_ns
        except OSError:
            return None

    def promote(self, reference: str) -> str:
        """Make a version the one that its bare name means."""
        with self._change():
            card = self._read(*self._resolve_pinned(reference)).card
            self._set_default(card.name, card.version)
        return card.reference

    def remove(self, reference: str) -> None:
        with self._change() as scratch:
            name, version = self._resolve_pinned(reference)
            if version == self._bundled.get(name):
                raise ConflictError(f"{reference} comes with this release, and cannot be removed")
            if self._versions(name) == [version]:
                move_durably(self._models / name, scratch / name)
            elif version == self._default(name):
                raise ConflictError(f"{reference} is the default; promote another version first")
            else:
                move_durably(self._models / name / version, scratch / version)

    def _publish(self, checkpoint: Checkpoint, scratch: Path) -> None:
        name, version = checkpoint.card.name, checkpoint.card.version
        checkpoint.write(scratch / "new")
        target = self._models / name / version
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._default(name) not in self._versions(name) and name not in self._bundled:
            self._set_default(name, version)
        if target.exists():
            move_durably(target, scratch / "damaged")
        move_durably(scratch / "new", target)

    @contextmanager
    def _change(self) -> Iterator[Path]:
        """Hold the lock, and lend an empty folder on the store's own file system."""
        self.root.mkdir(parents=True, exist_ok=True)
        scratch = self.root / ".dldmf-scratch"
        with FileLock(self.root / ".dldmf-lock", timeout=LOCK_SECONDS):
            shutil.rmtree(scratch, ignore_errors=True)  # Left by a process that was killed.
            scratch.mkdir()
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _resolve_pinned(self, reference: str) -> tuple[str, str]:
        name, version = self.resolve(reference)
        if "@" not in reference:
            raise ConflictError(
                f"say which version, as {name}@VERSION; it has {listing(self._versions(name))}"
            )
        return name, version

    def _read(self, name: str, version: str) -> Checkpoint:
        reference, folder = f"{name}@{version}", self._models / name / version
        try:
            checkpoint = Checkpoint.read(folder, reference)
        except CheckpointError:
            if not folder.exists():
                raise ModelNotFoundError(f"the model {reference} has been removed") from None
            raise
        if checkpoint.card.reference != reference:
            raise CheckpointError(
                f"the checkpoint {reference} is refused: it holds {checkpoint.card.reference}"
            )
        return checkpoint.with_measurement_at(_REMEASURED / f"{reference}.safetensors")

    def holds(self, reference: str) -> bool:
        """Whether the version is here and intact."""
        try:
            self.read(reference)
        except (CheckpointError, ModelNotFoundError):
            return False
        return True

    def _default(self, name: str) -> str:
        try:
            with open(f"{self._models}/{name}/{_DEFAULT}", "rb", buffering=0) as file:  # noqa: PTH123
                return file.read().decode(errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return self._bundled.get(name, "")

    def _set_default(self, name: str, version: str) -> None:
        write_durably(self._models / name / _DEFAULT, f"{version}\n".encode())

    def _names(self) -> list[str]:
        return [name for name in _children(self._models, _NAME) if self._versions(name)]

    def _versions(self, name: str) -> list[str]:
        return _children(self._models / name, _VERSION)


def _children(folder: Path, pattern: re.Pattern[str]) -> list[str]:
    try:
        return sorted(child.name for child in folder.iterdir() if pattern.fullmatch(child.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
