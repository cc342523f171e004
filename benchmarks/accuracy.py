"""The bundled and strict models on fresh μ. Rewrites their tables in docs/accuracy.md."""

from pathlib import Path

import numpy as np

import dldmf_model
from dldmf_model import Checkpoint, Model
from dldmf_training import metrics

from . import cdr, flow
from .report import percent, publish

SAMPLES = 20
STRICT = Path(__file__).parent / "checkpoints"
T = np.concatenate([cdr.IN_T, np.linspace(1.1, 2, 10), np.linspace(2.2, 10, 40)])
IN_T, SOON, LATE, BEYOND = np.s_[:100], np.s_[100:110], np.s_[110:], np.s_[100:]

# The DLDMF columns of the paper, for coefficients up to 5, 10 and 20. It has no
# convection–reaction, and one of its maximum errors is negative, which is a misprint.
TOPS = (5, 10, 20)
PUBLISHED = {  # Table 2's maximum error and explained variance, and Table 3's relative error.
    "convection": ((0.0293, 0.0496, 0.1430), (0.9997, 0.9985, 0.9887), (0.0044, 0.0092, 0.0827)),
    "diffusion": ((0.4382, np.inf, 0.4516), (-0.4871, -2.0589, -6.3671), (0.4608, 0.5487, 0.5963)),
    "reaction": ((0.0142, 0.0376, 0.0846), (0.9999, 0.9995, 0.9977), (0.0736, 0.1199, 0.2901)),
    "convection–diffusion": (
        (0.0399, 0.3169, 0.4549),
        (0.0892, 0.6039, 0.0253),
        (0.2296, 0.1514, 0.1339),
    ),
    "reaction–diffusion": (
        (0.4335, 0.7501, 1.0133),
        (0.5052, -0.4028, -3.4065),
        (0.1566, 0.1190, 0.0727),
    ),
    "all three": ((0.2307, 0.5249, 0.7230), (0.9333, 0.7111, 0.6803), (0.0735, 0.0538, 0.1240)),
}

_rng = np.random.default_rng()


def bare(model: Model, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
    space = {"x": flow.X, "y": flow.X} if "y" in model.spec.axes else {"x": cdr.X}
    return model.solve(mu.reshape(len(mu), -1), **space, t=t, fallback="none").u


def cell(u: np.ndarray, exact: np.ndarray, window: slice, last: int | None = None) -> str:
    """The mean (worst), and the mean error of holding the frame `last`."""
    errors = cdr.relative_l2(u[:, window], exact[:, window])
    text = f"{percent(errors.mean())} ({percent(errors.max())})"
    if last is not None:
        text += f"; hold {percent(cdr.relative_l2(u[:, [last]], exact[:, window]).mean())}"
    return text


def by_type() -> None:
    bundled, strict = dldmf_model.load("cdr"), Model(Checkpoint.read(STRICT / "cdr-strict"))
    plain, extrapolated = [], []
    for kind, active in cdr.TYPES.items():
        mu, far = cdr.draw(kind, SAMPLES, _rng), _rng.uniform(20, 25, (SAMPLES, 3)) * active
        exact, u, v = cdr.truth(mu, T), bare(bundled, mu, T), bare(strict, mu, T)
        plain.append([kind, cell(u, exact, IN_T), cell(u, exact, BEYOND)])
        out_mu = cell(bare(strict, far, cdr.IN_T), cdr.truth(far, cdr.IN_T), IN_T)
        extrapolated.append(
            [kind, cell(v, exact, IN_T), cell(v, exact, SOON, 99), cell(v, exact, LATE, 99), out_mu]
        )
    publish("accuracy.md", "cdr", ["type", "t ≤ 1", "1 < t ≤ 10"], plain)
    publish(
        "accuracy.md",
        "strict",
        ["type", "In-t", "1 < t ≤ 2", "2 < t ≤ 10", "Out-μ, In-t"],
        extrapolated,
    )


def others() -> None:
    mu = cdr.draw("all three", SAMPLES, _rng, top=5)
    u, exact = bare(dldmf_model.load("cdr-paper"), mu, T[:110]), cdr.truth(mu, T[:110])
    rows = [["`cdr-paper`", "t ≤ 1", cell(u, exact, IN_T), "1 < t ≤ 2", cell(u, exact, SOON, 99)]]
    reynolds = flow.draw(SAMPLES, _rng)
    u, exact = bare(dldmf_model.load("navier-stokes"), reynolds, flow.T), flow.truth(reynolds)
    rows.append(["`navier-stokes`", "t ≤ 20", cell(u, exact, np.s_[:]), "–", "–"])
    u = bare(Model(Checkpoint.read(STRICT / "navier-stokes-strict")), reynolds, flow.T[:31])
    rows.append(
        [
            "`navier-stokes-strict`",
            "t ≤ 10",
            cell(u, exact, np.s_[:21]),
            "10 < t ≤ 15",
            cell(u, exact, np.s_[21:31], 20),
        ]
    )
    publish("accuracy.md", "others", ["model", "In-t", "error", "Out-t", "error"], rows)


def against_the_paper() -> None:
    gaussian, sine, rows = dldmf_model.load("cdr"), dldmf_model.load("cdr-sine"), []
    for kind, figures in PUBLISHED.items():
        for top, (largest, explained, relative) in zip(TOPS, np.transpose(figures), strict=True):
            mu = cdr.draw(kind, SAMPLES // 2, _rng, top)
            pairs = zip(bare(gaussian, mu, cdr.IN_T), cdr.truth(mu, cdr.IN_T), strict=True)
            found = [metrics(*pair) for pair in pairs]
            ours = cdr.relative_l2(
                bare(sine, mu, cdr.IN_T), cdr.truth(mu, cdr.IN_T, cdr.sine)
            ).mean()
            rows.append(
                [
                    f"{kind}, 1–{top}",
                    f"{np.mean([m['max_error'] for m in found]):.4f} / {largest:g}".replace(
                        "inf", "misprint"
                    ),
                    f"{np.mean([m['explained_variance'] for m in found]):.6f} / {explained:g}",
                    f"{percent(ours)} / {relative:.2%}",
                ]
            )
    header = [
        "ours / published",
        "`cdr`: maximum error",
        "`cdr`: explained variance",
        "`cdr-sine`: relative L2",
    ]
    publish("accuracy.md", "paper-tables", header, rows)


def main() -> None:
    by_type()
    others()
    against_the_paper()


if __name__ == "__main__":
    main()
