"""Reading fields, derived fields and their slopes off a finite-element state."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Expression, Spec, Tape, along_axis, differentiate, limited, names, substitute
from ...spaces import CellPoints
from ...support import Array
from ._solution import State


class FormulaReader:
    """A local formula of the fields, their derivatives in space, the parameters, x and t."""

    def __init__(self, spec: Spec, formula: Expression) -> None:
        self.formula, used = formula, sorted(names(formula) & spec.derivatives.keys())
        self._inputs = [
            (spec.fields.index(field), order if any(order) else ())
            for field, order in map(spec.derivatives.__getitem__, used)
        ]
        self.fields = [index for index, _ in self._inputs]
        self.has_derivatives = any(order for _, order in self._inputs)
        self._tape = None if formula in used else Tape([formula], ["t", *used])

    def __call__(self, state: State, points: CellPoints) -> Float64[ndarray, "mu time point"]:
        """At every point, at every time."""
        assembly = state.system.assembly
        inputs = [assembly.sampler(points, *slot).gather(state.u) for slot in self._inputs]
        return self._evaluate(state, points, state.t[..., None], inputs)

    def in_pairs(self, state: State, points: CellPoints) -> Float64[ndarray, "mu time 1"]:
        """At each point at its own time."""
        assembly, inputs = state.system.assembly, []
        for index, order in self._inputs:
            own = np.take_along_axis(state.u, assembly.cell_unknowns[index][None, points.cells], 2)
            basis = assembly.mesh.basis_at(points, assembly.element, order)
            inputs.append((own * basis).sum(axis=2)[:, None])
        return self._evaluate(state, points, state.t[:, None], inputs).mT

    def _evaluate(self, state: State, points: CellPoints, t: Array, inputs: list[Array]) -> Array:
        if self._tape is None:
            return inputs[0]
        fixed = state.system.assembly.fixed_at(points) | state.system.parameters
        (found,) = self._tape.bind(fixed)(t, *inputs)
        return np.broadcast_to(found, np.broadcast_shapes(t.shape, points.cells.shape))


def written_out(spec: Spec, name: str) -> Expression:
    """A field, a derived field or a derivative of either, in the fields and their derivatives."""
    field, order = spec.derivatives[name]
    if field in spec.fields:
        return name
    formula = spec.expanded[field]
    used = names(formula) & spec.derivatives.keys()
    formula = substitute(formula, {other: written_out(spec, other) for other in used})
    for axis, count in zip(spec.axes, order, strict=True):
        for _ in range(count):
            formula = limited(differentiate(formula, along_axis(spec.derivatives, axis)))
    return formula


def output_reader(spec: Spec, field: int, along: str | None) -> FormulaReader:
    """For one of `Spec.outputs`.

    It differentiates along an axis, and ignores any other variable.
    """
    name = spec.outputs[field]
    return FormulaReader(spec, written_out(spec, f"{name}_{along}" if along in spec.axes else name))
