"""The promise, judged at every point in and out of range. Rewrites tables in docs/trust.md."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

import dldmf_model
from dldmf_model import Model, NotConvergedError, Solution
from dldmf_model.problem import Output

from . import cdr
from .report import percent, publish
from .subjects import SUBJECTS, Subject

TOLERANCES = (1e-2, 1e-3)
DERIVATIVE_TOLERANCES = (5e-2, *TOLERANCES)
_REDUCTIONS = ("min", "max", "mean", "integral")
_SHARE_WITH_JACOBIANS = 0.2

_rng = np.random.default_rng()

Tally = dict[tuple[str, float], dict[str, list[float]]]


def answered(
    ask: Callable[[np.ndarray], Solution], mu: np.ndarray
) -> tuple[np.ndarray, Solution | None]:
    """The rows that are not refused, and their answer."""
    rows = np.arange(len(mu))
    while len(rows):
        try:
            return rows, ask(mu[rows])
        except NotConvergedError as refusal:
            print("refused:", refusal, flush=True)
            rows = np.delete(rows, refusal.rows)
    return rows, None


def errors(
    model: Model,
    output: Output,
    mu: np.ndarray,
    t: np.ndarray,
    found: np.ndarray,
    exact: np.ndarray,
    span: np.ndarray,
) -> np.ndarray:
    """For each μ, the smallest tolerance that an output kept. Only its floors come from dldmf."""
    floors, miss = model.solver.floors, abs(found - exact).reshape(len(mu), len(t), -1)
    pointwise = miss.max(axis=(1, 2)) / np.maximum(span, floors.span(output, mu))
    if miss.shape[-1] == 1:
        return pointwise
    offset = dict(enumerate(model.card.scales.offset)).get(output.field, 0) * (not output.along)
    size = np.sqrt(np.square(exact - offset).reshape(miss.shape).mean(-1))
    rms = np.sqrt(np.square(miss).mean(-1)) / np.maximum(size, floors.rms(output, mu, t))
    return np.maximum(pointwise, rms.max(axis=1))


def _span(values: np.ndarray) -> np.ndarray:
    return np.ptp(values.reshape(len(values), -1), axis=1)


def trials(subject: Subject, mu: np.ndarray, t: np.ndarray, kind: str) -> Iterator[tuple]:
    """For each request: its kind and tolerance, its μ, the rows answered, how, and their errors."""
    model, times = subject.model, subject.span_times(t)
    asked = np.searchsorted(times, t)
    fine = subject.fine(mu, times)
    span, exact = _span(fine), subject.values(fine)[:, asked]
    reduced = subject.reduced(mu, t, fine[:, asked])
    size = np.prod(np.diff(model.spec.domain.intervals)) if kind == "integral" else 1
    for tolerance in TOLERANCES:
        options = {"t": t, "tolerance": tolerance}
        rows, found = answered(lambda m, o=options: model.solve(m, **subject.space, **o), mu)
        miss = found and errors(model, Output(0), mu[rows], t, found.u, exact[rows], span[rows])
        yield "values", tolerance, mu, rows, found, miss
        rows, found = answered(lambda m, o=options: model.solve(m, reduce=kind, **o), mu)
        right = reduced.get(kind, reduced["mean"])[rows]
        miss = found and errors(model, Output(0), mu[rows], t, found.u / size, right, span[rows])
        yield "reductions", tolerance, mu, rows, found, miss

    chosen = np.flatnonzero(subject.has_jacobian(mu))[
        : max(1, round(_SHARE_WITH_JACOBIANS * len(mu)))
    ]
    if not len(chosen):
        return
    mu, exact, span = mu[chosen], exact[chosen], span[chosen]
    jacobian = subject.jacobian(mu, times)
    for tolerance in DERIVATIVE_TOLERANCES:
        of_u = min(tolerance, 1e-2)
        options = {"t": t, "tolerance": of_u, "derivative_tolerance": tolerance, **subject.space}
        rows, found = answered(lambda m, o=options: model.jacobian(m, **o), mu)
        miss = None
        if found:
            miss = errors(model, Output(0), mu[rows], t, found.u, exact[rows], span[rows])
            miss *= tolerance / of_u
            for i, name in enumerate(model.spec.parameters):
                right = jacobian[rows, ..., i]
                own = (found.jacobian[..., i], right[:, asked], _span(right))
                miss = np.maximum(miss, errors(model, Output(0, name), mu[rows], t, *own))
        yield "Jacobians", tolerance, mu, rows, found, miss


def measure(subject: Subject) -> list[list[object]]:
    """Every other batch of μ and times comes from a box twice as large as the trained one."""
    tally: Tally = defaultdict(lambda: defaultdict(list))
    for batch in range(subject.count // subject.together):
        reach = 1 + batch % 2
        mu, t = subject.draw(reach, _rng), subject.times(reach, _rng)
        for kind, tolerance, tried, rows, found, miss in trials(
            subject, mu, t, _REDUCTIONS[batch // 2 % len(_REDUCTIONS)]
        ):
            notes = tally[kind, tolerance]
            notes["refused"].append(len(tried) - len(rows))
            if found:
                notes["ratio"] += list(miss / tolerance)
                notes["surrogate"] += [source == "surrogate" for source in found.source]
                for i in np.flatnonzero(miss > tolerance):
                    print(
                        "over:",
                        kind,
                        tolerance,
                        tried[rows[i]],
                        t,
                        found.source[i],
                        miss[i] / tolerance,
                        flush=True,
                    )
    return [
        [
            f"{subject.label}: {kind}",
            ", ".join(map(percent, tolerances := [key[1] for key in tally if key[0] == kind])),
            *_cells([tally[kind, tolerance] for tolerance in tolerances]),
        ]
        for kind in dict.fromkeys(key[0] for key in tally)
    ]


def _cells(notes: list[dict[str, list[float]]]) -> list[object]:
    ratios = np.concatenate([own["ratio"] for own in notes])
    return [
        f"{(~(ratios <= 1)).sum()} of {len(ratios):,}",
        f"{ratios.max(initial=0):.2f}",
        ", ".join(f"{np.mean(own['surrogate'] or 0):.0%}" for own in notes),
        sum(sum(own["refused"]) for own in notes),
    ]


def usefulness(name: str, count: int = 2000) -> list[object]:
    """The surrogate's share of in-range requests at the default settings."""
    model = dldmf_model.load(name, device="cpu")
    region = model.card.validation.region
    low, high = np.transpose([*region.mu.values()])
    inside = _rng.uniform(low, high, (count, len(low)))
    is_moved = np.eye(len(low), dtype=bool)[_rng.integers(len(low), size=count)]
    on_faces = np.where(is_moved, np.where(_rng.random((count, 1)) < 0.5, low, high), inside)
    t = np.union1d(np.linspace(0, region.t_max, 100), cdr.IN_T)
    request = {"t": t} | {axis: [0] for axis in model.spec.axes}

    def share(mu: np.ndarray, **options: object) -> str:
        plan = model.plan(model.check(mu, **request, **options))
        return f"{1 - len(plan.solver_rows) / len(mu):.1%}"

    has_zeros = not low.any()
    diffusing = (
        _rng.uniform(np.maximum(low, [0, 0.1, 0]), high, inside.shape) if has_zeros else inside
    )
    return [
        f"`{name}`",
        share(inside),
        share(on_faces),
        share(cdr.draw_mixed(count, _rng)) if has_zeros else "–",
        share(inside, tolerance=1e-3),
        share(diffusing, derivatives=[]),
    ]


def main(names: list[str]) -> None:
    header = [
        "model and request",
        "tolerances",
        "answers over",
        "worst ÷ tolerance",
        "by the surrogate",
        "refused",
    ]
    for name in names or [*SUBJECTS, "usefulness"]:
        if name == "usefulness":
            columns = [
                "model",
                "inside the box",
                "on its faces",
                "the seven types",
                "inside, at 0.1%",
                "Jacobians",
            ]
            rows = map(usefulness, ("cdr", "cdr-sine", "cdr-paper", "navier-stokes"))
            publish("trust.md", "usefulness", columns, rows)
        else:
            publish("trust.md", "promise", header, measure(SUBJECTS[name]()), merge=True)


if __name__ == "__main__":
    main(sys.argv[1:])
