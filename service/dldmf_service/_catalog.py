"""A store's models as a service offers them."""

import threading
from collections import OrderedDict

from dldmf_client.schemas import ModelList, ModelVersion
from dldmf_model import Model, Store
from dldmf_model.runtime import Device, choose_device
from dldmf_model.storage import Entry

from ._upgrade import Upgrader

_MOST_LOADED = 16


class Catalog:
    """Keeps the most recently used versions loaded.

    Names are resolved in the store on every request, so what another process publishes, promotes
    or removes takes effect at once. Versions are immutable, so a loaded one is never stale,
    but for one of format 1: that is loaded again once its errors have been measured.
    """

    def __init__(self, store: Store, device: Device, threads: int) -> None:
        self.threads = threads
        self.store, self.device = store, choose_device(device)
        self._loaded: OrderedDict[tuple[str, str], Model] = OrderedDict()
        self._measured_at: dict[tuple[str, str], int | None] = {}
        self._lock, self.upgrader = threading.Lock(), Upgrader(store)

    def loaded(self, reference: str) -> Model | None:
        key = self.store.resolve(reference)
        with self._lock:
            if (model := self._loaded.get(key)) is not None:
                self._loaded.move_to_end(key)
        if model is not None and not model.is_measured:
            self.upgrader.ask_for(model.reference)
            if self.store.measured_at(*key) != self._measured_at.get(key):
                return None
        return model

    def load(self, reference: str) -> Model:
        if (model := self.loaded(reference)) is None:
            key = self.store.resolve(reference)
            measured_at = self.store.measured_at(*key)
            model = Model(self.store.read(reference), self.device, self.threads)
            if not model.is_measured:
                self._measured_at[key] = measured_at
                self.upgrader.ask_for(model.reference)
            with self._lock:
                self._loaded[model.card.name, model.card.version] = model
                if len(self._loaded) > _MOST_LOADED:
                    self._loaded.popitem(last=False)
        return model


def list_models(store: Store) -> ModelList:
    return ModelList(models=[_summarise(entry) for entry in store.entries()])


def _summarise(entry: Entry) -> ModelVersion:
    summary = ModelVersion(
        model=entry.reference,
        name=entry.name,
        version=entry.version,
        default=entry.is_default,
        error=entry.error,
    )
    if (card := entry.card) is not None:
        summary.description = card.description
        summary.parameters = card.validation.region.mu
        summary.measured = entry.is_measured
        summary.t_max = card.validation.region.t_max
        summary.mean_error = card.validation.mean_error
        summary.parent = card.finetune.parent if card.finetune else None
    return summary
