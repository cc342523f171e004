import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from dldmf_model import Checkpoint, CheckpointError, ConflictError, ModelNotFoundError, Store
from dldmf_model.storage._store import BUNDLED
from tests.support import variant


def folder_of(store, reference):
    return store.root.joinpath("models", *reference.split("@"))


def edit_card(folder, **changes):
    card = json.loads((folder / "card.json").read_text())
    (folder / "card.json").write_text(json.dumps(card | changes))


@pytest.mark.parametrize(
    ("name", "most_bytes"),
    [("cdr", 2e6), ("cdr-sine", 2e6), ("cdr-paper", 2e6), ("navier-stokes", 8e6)],
)
def test_a_bundled_model_is_small_and_matches_its_spec_file(store, name, most_bytes):
    checkpoint = store.read(name)
    assert sum(map(len, checkpoint.files.values())) < most_bytes
    assert checkpoint.spec.text == (BUNDLED.parent / f"specs/{name}.toml").read_text()
    assert b".py" not in checkpoint.files["network.onnx"]


def test_a_new_version_answers_the_bare_name_only_once_promoted(store):
    bundled = store.read("cdr")
    newer = store.add(variant(bundled, description="newer"))
    assert store.read("cdr").card == bundled.card
    store.promote(newer)
    assert Store(store.root).read("cdr").card.reference == newer
    with pytest.raises(ConflictError, match="promote another"):
        store.remove(newer)
    with pytest.raises(ConflictError, match="comes with this release"):
        store.remove(bundled.card.reference)
    store.promote(bundled.card.reference)
    store.remove(newer)
    with pytest.raises(ModelNotFoundError, match="no version"):
        store.read(newer)


def test_a_bare_name_survives_its_version_being_replaced_in_mid_read(store, monkeypatch):
    old, new = (store.add(variant(store.read("cdr"), name="mine", description=d)) for d in "ab")
    other, resolve = Store(store.root), store.resolve

    def resolve_and_lose_the_race(reference):
        found = resolve(reference)
        if other.holds(old):
            other.promote(new)
            other.remove(old)
        return found

    monkeypatch.setattr(store, "resolve", resolve_and_lose_the_race)
    assert store.read("mine").card.reference == new


def test_a_name_begins_and_ends_with_its_only_version(store):
    reference = store.add(variant(store.read("cdr"), name="mine"))
    assert store.read("mine").card.reference == reference
    with pytest.raises(ConflictError, match="say which version"):
        store.remove("mine")
    store.remove(reference)
    assert "mine" not in [entry.name for entry in store.entries()]


def test_a_pinned_version_outlives_an_upgrade(store, tmp_path, monkeypatch):
    old = store.read("cdr")
    new = variant(old, description="from the next release")
    new.write(tmp_path / "bundled/cdr")
    monkeypatch.setattr("dldmf_model.storage._store.BUNDLED", tmp_path / "bundled")
    upgraded = Store(store.root)
    assert upgraded.read("cdr").card == new.card
    assert upgraded.read(old.card.reference).card == old.card


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: os.truncate(folder / "network.onnx", 100), "network.onnx is corrupt"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "weights.safetensors"),
        (lambda folder: os.truncate(folder / "card.json", 50), "not valid JSON"),
        (lambda folder: (folder / "card.json").write_text("[]"), "no format number"),
        (lambda folder: edit_card(folder, description="edited"), "does not match its version"),
        (lambda folder: edit_card(folder, network=3), "corrupt: network"),
        (lambda folder: edit_card(folder, format=99, network=3), "newer format 99"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name_and_can_be_mended(store, damage, cause):
    checkpoint = variant(store.read("cdr"), name="mine")
    reference = store.add(checkpoint)
    damage(folder_of(store, reference))
    with pytest.raises(CheckpointError, match=f"{reference}.*{cause}"):
        store.read("mine")
    assert [entry.reference for entry in store.entries() if entry.error] == [reference]
    store.add(checkpoint)
    assert store.read("mine").card == checkpoint.card


def test_a_card_saved_again_on_windows_is_the_same_version(store, tmp_path):
    card = store.read("cdr").card
    copy = shutil.copytree(folder_of(store, card.reference), tmp_path / "copy")
    text = (copy / "card.json").read_text()
    (copy / "card.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Checkpoint.read(copy).card == card


@pytest.mark.parametrize("failing_call", range(10))
def test_a_write_that_fails_at_any_point_leaves_no_part_behind(store, monkeypatch, failing_call):
    checkpoint, calls = variant(store.read("cdr"), name="mine"), iter(range(100))

    def fsync(_):
        if next(calls) == failing_call:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"):
            store.add(checkpoint)
    assert not [entry for entry in store.entries() if entry.error or entry.name == "mine"]
    store.add(checkpoint)
    assert store.read("mine").card == checkpoint.card


def test_writers_at_once_lose_nothing(store):
    versions = [variant(store.read("cdr"), name="mine", description=str(i)) for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        added = set(pool.map(lambda version: Store(store.root).add(version), versions * 2))
    mine = [entry for entry in store.entries() if entry.name == "mine"]
    assert {entry.reference for entry in mine} == added
    assert sum(entry.is_default for entry in mine) == 1


@pytest.mark.parametrize(
    "name", ["..", "../models/cdr", "cdr@..", "cdr@", "/etc", "cdr\0", "cdr\n", ""]
)
def test_a_name_cannot_reach_outside_the_store(store, name):
    with pytest.raises(ModelNotFoundError):
        store.remove(name)
