"""Train every method on three seeds, and rewrite their table in docs/accuracy.md."""

import argparse
import time
from functools import partial

import numpy as np

from dldmf_training._run import training_mode

from .. import cdr
from ..report import percent, publish
from . import ablations, family, latent, static

SECONDS = 20
SEEDS = 3
# The name, the method, and on how many of the training μ it is judged.
METHODS: list[tuple[str, family.Method, int]] = [
    (f"**default** ({family.DEFAULTS.network.dynamics}, separable)", ablations.default, 4),
    ("modal, separable", ablations.modal, 4),
    ("the paper's (neural, concat)", ablations.paper, 4),
    ("ablation: time as a coordinate", ablations.time_as_coordinate, 4),
    ("ablation: entangled inputs", ablations.entangled, 4),
    ("ablation: auto-decoded z₀", ablations.auto_decoded, 4),
    ("PINN", static.pinn, 0),
    ("P²INN", static.p2inn, 4),
    ("PI-DeepONet", static.deeponet, 4),
    ("MAD", static.mad, 4),
    *(
        (f"DINO, {share:.1%} of its data", partial(latent.dino, share=share), 4)
        for share in (1, 0.5, 0.25, 0.125)
    ),
    ("PIDO", latent.pido, 4),
]
HEADER = [
    "method",
    "training μ, In-t",
    "Out-t",
    "test μ, In-t",
    "Out-t",
    "ms a query",
    "gradient steps",
    "bytes an instance",
]


def measure(name: str, method: family.Method, known: int, seconds: float) -> list[object]:
    mu = np.concatenate([family.TRAINING_MU[:known], family.TEST_MU])
    exact, errors, latency = cdr.truth(mu, family.T), [], []
    for seed in range(SEEDS):
        with training_mode(seed):
            trained, answers = method(seconds), []
            for row in mu:
                started = time.perf_counter()
                answers.append(trained.predict(row))
                latency.append(time.perf_counter() - started)
        windows = (np.s_[:, : family.IN_T], np.s_[:, family.IN_T :])
        errors.append([cdr.relative_l2(np.array(answers)[w], exact[w]) for w in windows])
    mean = np.mean(errors, axis=0)
    on_training = [percent(e.mean()) if known else "–" for e in mean[:, :known]]
    on_test = [percent(e.mean()) for e in mean[:, known:]]
    milliseconds = float(f"{1e3 * np.median(latency[-len(family.TEST_MU) :]):.2g}")
    row = [
        name,
        *on_training,
        *on_test,
        f"{milliseconds:g}",
        trained.steps_at_inference(),
        4 * trained.floats_for_an_instance,
    ]
    print(*row, sep="\t", flush=True)
    return row


def main(seconds: float = SECONDS, only: str = "") -> None:
    rows = [measure(*method, seconds) for method in METHODS if only in method[0]]
    publish(
        "accuracy.md",
        "baselines",
        HEADER,
        rows,
        f"{seconds:g} s of training on one core; means over {SEEDS} seeds.",
        merge=bool(only),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=SECONDS)
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    main(**vars(parser.parse_args()))
