"""The family that every method learns, and the one optimizer and time budget that each gets."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

import dldmf_model
from dldmf_model import Spec
from dldmf_model.problem import NetworkSettings
from dldmf_model.spaces import initial_spectrum, make_basis
from dldmf_model.spaces._periodic_system import PeriodicSystem
from dldmf_training import survey

from .. import cdr

SPEC = Spec.read(Path(dldmf_model.__file__).parent / "specs/cdr-paper.toml")
# What `dldmf train` chooses for the same equation when its spec has no settings.
DEFAULTS = survey(replace(SPEC, network=NetworkSettings()))
SCALES = DEFAULTS.scales
BASIS = make_basis(SPEC, 16)
GRID = BASIS.axes(torch.zeros(1))[0]
START = torch.asarray(BASIS.to_grid(initial_spectrum(SPEC, BASIS, np.ones((1, 3))))).float()[0, 0]
X = torch.asarray(cdr.X).float()
T = np.linspace(0, 2, 41)
IN_T = 21

TRAINING_MU = cdr.draw("all three", 32, np.random.default_rng(0), top=5)
TEST_MU = cdr.draw("all three", 4, np.random.default_rng(1), top=5)
WIDTH = 64


@dataclass(frozen=True)
class Trained:
    predict: Callable[[np.ndarray], np.ndarray]
    """u on T × X for one μ, with whatever fitting that takes."""
    steps_at_inference: Callable[[], int] = lambda: 0
    floats_for_an_instance: int = 0


Method = Callable[[float], Trained]
"""Trains for so many seconds."""


def fit(
    parameters: Iterable[Tensor],
    loss: Callable[[], Tensor],
    *,
    seconds: float = 0,
    steps: int = 0,
    gentle: bool = False,
) -> int:
    """The product's optimizer and schedule, for some CPU time or steps. Returns the steps.

    `gentle` is for a start that is already close, which the full learning rate would throw away.
    """
    peak = SPEC.training.peak_rate / (10 if gentle else 1)
    parameters, started, taken = list(parameters), time.process_time(), 0
    optimizer, warm_up = SOAP(parameters, weight_decay=0.0), min(100, steps / 10) if steps else 100
    while (done := taken / steps if steps else (time.process_time() - started) / seconds) < 1:
        taken += 1
        optimizer.param_groups[0]["lr"] = peak * min(1, taken / warm_up) * (1 - done)
        optimizer.zero_grad()
        loss().sqrt().backward(inputs=parameters)
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    return taken


def mlp(inputs: int, outputs: int, hidden: int = 3) -> nn.Sequential:
    layers = [nn.Linear(WIDTH if i else inputs, WIDTH) for i in range(hidden)]
    return nn.Sequential(
        *(p for layer in layers for p in (layer, nn.SiLU())), nn.Linear(WIDTH, outputs)
    )


def join(*parts: Tensor) -> Tensor:
    """Concatenate along the last axis, broadcasting the others."""
    shape = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*shape, -1) for part in parts], dim=-1)


def harmonics(x: Tensor) -> Tensor:
    """[point, 8], which makes every method exactly periodic."""
    phase = x[:, None] * torch.arange(1, 5)
    return torch.cat([phase.cos(), phase.sin()], dim=-1)


def scaled(mu: np.ndarray) -> Tensor:
    return (torch.asarray(mu).float() - 3) / 2


def times(rows: int, count: int = 4) -> Tensor:
    return ((torch.arange(count) + torch.rand(rows, count)) / count) ** 2


def physics(
    field: Callable[[Tensor], Tensor], mu: np.ndarray, start: Tensor = START, count: int = 4
) -> Tensor:
    """The product's weighted residual, and the initial loss, of a field [mu, time, GRID] of t."""
    t = nn.functional.pad(times(len(mu), count), (1, 0))
    u, rate = torch.func.jvp(field, (t,), (torch.ones_like(t),))
    return residual_loss(u, rate, mu, t) + 9 * (u[:, 0] - start).square().mean()


def residual_loss(u: Tensor, rate: Tensor, mu: np.ndarray, t: Tensor) -> Tensor:
    system = PeriodicSystem(SPEC, BASIS, torch.asarray(mu).float())
    spectrum, change = (BASIS.from_grid(values)[:, :, None] for values in (u, rate))
    miss = (change - system.rate(spectrum, t)) / (1 + system.linear.abs()).sqrt()
    return 2 * torch.view_as_real(miss).square().sum(dim=(2, 3, 4)).mean()


def some_rows(count: int) -> np.ndarray:
    return torch.randperm(len(TRAINING_MU))[:count].numpy()


def resample(values: Tensor) -> Tensor:
    """From GRID to X."""
    return torch.fft.irfft(BASIS.from_grid(values), len(X), norm="forward")
