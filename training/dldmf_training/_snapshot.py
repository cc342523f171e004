"""The state of an unfinished run, as one safetensors file."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from dldmf_model.support import write_durably

from ._errors import TrainingError


def save_snapshot(path: Path, state: dict[str, Any]) -> None:
    """Save nested dicts and lists of tensors and JSON values."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, Any]:
        key = str(len(tensors))
        tensors[key] = tensor.detach().cpu().contiguous()
        # The layout decides the order of sums, and so whether a resumed run repeats exactly.
        return {"tensor": key, "stride": tensor.stride()}

    layout = json.dumps(state, default=set_aside)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, safetensors.torch.save(tensors, {"layout": layout}))


def load_snapshot(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:

            def restore(node: dict[str, Any]) -> Any:
                if "tensor" in node:
                    values = file.get_tensor(node["tensor"])
                    return values.new_empty_strided(values.shape, node["stride"]).copy_(values)
                # JSON made text of the optimizer's integer keys.
                return {int(key) if key.isdigit() else key: value for key, value in node.items()}

            return json.loads(file.metadata()["layout"], object_hook=restore)
    except safetensors.SafetensorError as error:
        raise TrainingError(f"cannot resume: {path} is corrupt ({error}). Start afresh") from None
