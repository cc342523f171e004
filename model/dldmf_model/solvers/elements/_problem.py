"""What the finite-element solver works out once for a spec, and shares among its calls."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import ANY_ERROR, ERROR_FLOOR, Floors, SpecDetail, SpecDetailFinder, interior_points
from ...spaces import DEGREES, Assembly, ElementSystem, InitialCondition, SimplexMesh, WeakTerms
from ...support import Array, Coordinates, MuBatch
from ._comparison import Request
from ._first_mesh import FirstMeshes, LocalScales
from ._levels import LevelFinder
from ._modes import MOST_MODES, has_modes
from ._readers import FormulaReader, output_reader
from ._solution import Accuracy, ElementRun
from ._start import Guess, project_start, rule_for_samples

# Requests mostly start from the same few meshes, and often refine them alike.
_CACHED_ASSEMBLIES, _MOST_CACHED_UNKNOWNS = 48, 500
# With no error in time, higher degrees mostly spare a second pass, and cost far less than one.
_DEGREES_FOR_MODES = (6, 8)


class ElementProblem:
    """Any number of threads may share it."""

    def __init__(
        self, floors: Floors, initial: InitialCondition, finder: SpecDetailFinder, most_cells: int
    ) -> None:
        self.spec, self.floors, self.finder, self.most_cells = (
            floors.spec,
            floors,
            finder,
            most_cells,
        )
        self._initial, self.terms = initial, WeakTerms(self.spec)
        self.weak, self.has_modes = self.terms.weak, has_modes(self.terms)
        self.scales, self.interior = LocalScales(self.weak), interior_points(self.spec.domain)
        self.levels = LevelFinder(self.weak)
        self.first_meshes = FirstMeshes(self.spec, self.scales, most_cells)
        self.reader = cache(partial(output_reader, self.spec))
        self.guards = [
            (FormulaReader(self.spec, formula), cause) for formula, cause in self.weak.guards
        ]
        self._assemblies: OrderedDict[object, Assembly] = OrderedDict()
        self._fixed_starts = WeakKeyDictionary[Assembly, Array]()
        self._lock = threading.Lock()

    def degrees(self, first_mesh: SimplexMesh) -> tuple[int, int]:
        is_small = first_mesh.count * _DEGREES_FOR_MODES[1] <= MOST_MODES
        return _DEGREES_FOR_MODES if self.has_modes and is_small else DEGREES[first_mesh.dimension]

    def system(self, mesh: SimplexMesh, degree: int, mu: MuBatch) -> ElementSystem:
        with self._lock:
            assembly = self._assemblies.pop((mesh.key, degree), None)
        assembly = assembly or Assembly(self.terms, mesh, degree)
        if assembly.size <= _MOST_CACHED_UNKNOWNS:
            with self._lock:
                self._assemblies[mesh.key, degree] = assembly
                if len(self._assemblies) > _CACHED_ASSEMBLIES:
                    self._assemblies.popitem(last=False)
        return ElementSystem(assembly, mu)

    def start(self, system: ElementSystem, guess: Guess | None) -> Float64[ndarray, "mu unknown"]:
        """The projection of the initial condition, or of a guess."""
        found: Array
        if guess or not self.spec.has_fixed_start:
            found = project_start(self._initial, system, guess)
        elif (found := self._fixed_starts.get(system.assembly)) is None:
            found = self._fixed_starts[system.assembly] = project_start(self._initial, system, None)
        return found.repeat(len(system.mu) // len(found), axis=0)

    def diffusivity(
        self, scales: Float64[ndarray, "4 mu field cell"], run: ElementRun, when: float, copies: int
    ) -> Float64[ndarray, "mu field cell"]:
        """Over the mass: that of the start's `scales`, or of the run at a time if that is more."""
        if not self.terms.is_linear:
            system, u, _, t = run.history
            rows, mesh = np.arange(0, len(u), copies), system.assembly.mesh
            state = u[rows, (t[rows] < when).sum(axis=1).clip(max=t.shape[1] - 1)]
            values = system.assembly.at_quadrature.gather(state)
            means = values.reshape(len(rows), len(self.weak.unknowns), mesh.count, -1).mean(axis=3)
            later = self.scales.at(system.mu[rows], mesh.centres, means.swapaxes(0, 1))
            scales = np.where(later[1] * scales[0] > scales[1] * later[0], later, scales)
        return np.maximum(np.where(scales[0] > 0, scales[1] / scales[0], 0), 0)

    def left_out(
        self, run: ElementRun, degree: int, diffusivity: Float64[ndarray, "mu field cell"]
    ) -> Callable[[Coordinates], Array] | None:
        """What the mesh lacks of a start from a file, by time, until diffusion removes it."""
        (system, u, *_), parts = run.history, []
        assembly, mesh = system.assembly, system.assembly.mesh
        for field in range(len(self.spec.fields)):
            if not self.spec.is_steady and (
                rule := rule_for_samples(self._initial, assembly, field)
            ):
                exact = self._initial.at_points(field, system.mu[:1], rule.x)[0]
                lost = abs(assembly.sampler(rule, field).gather(u[0, 0]) - exact)
                np.maximum.at(by_cell := np.zeros(mesh.count), rule.cells, lost)
                parts.append(
                    (by_cell, diffusivity[:, None, field] * (2 * degree / mesh.sizes) ** 2)
                )
        if not parts:
            return None
        return lambda t: sum(lost * np.exp(-decay * t[:, None]) for lost, decay in parts)

    def thinnest_part(
        self,
        details: Iterable[SpecDetail],
        scales: Float64[ndarray, "4 mu field cell"],
        until: float,
    ) -> float:
        """The width of the thinnest part that starts within the domain, or is carried into it."""
        domain, widths, (mass, _, _, speed) = self.spec.domain, [np.inf], scales
        speeds = (speed / mass)[(speed > 0) & (mass > 0)]
        # A wave's speed is not known, but one much slower than this would hardly enter.
        slowest = speeds.min() if len(speeds) else min(domain.lengths) / (4 * until + 1e-300)
        for detail in dict.fromkeys(details):
            for name, ends in zip(domain.axes, domain.intervals, strict=True):
                for group in (detail.start, detail.equation):
                    widths.append(group.scans[name].thin_parts(ends)[:, 1].min(initial=np.inf))
            if len(speeds) or not self.weak.is_parabolic:
                widths.append(slowest * detail.in_time.thin_parts([0.0])[:, 1].min(initial=np.inf))
        return min(widths)

    def accuracy(self, requests: Sequence[Request], variables: Sequence[str]) -> Accuracy:
        """What one μ's fields need for the outputs' goals, if the outputs are as smooth as they."""
        fields, unknowns, carriers = (
            len(self.spec.fields),
            len(self.weak.unknowns),
            self.weak.carriers,
        )
        rms, pointwise = np.full((2, 1 + 2 * len(variables)), 0.01)
        absolute, least, is_watched = (
            np.full(unknowns, np.inf),
            np.zeros(unknowns),
            np.arange(unknowns) < fields,
        )
        # The rate of a wave is rougher than the wave, whose own errors already tell of it.
        is_watched[[c for i, c in enumerate(carriers) if c != i and carriers[c] != i]] = False
        for _, output, goal, _, reader in requests:
            first = 1 + 2 * variables.index(output.along) if output.along in variables else 0
            copies = slice(first, first + 2 if first else 1)
            rms[copies] = np.minimum(rms[copies], goal.rms / 3)
            pointwise[copies] = np.minimum(pointwise[copies], goal.pointwise)
            is_watched[reader.fields] |= goal != ANY_ERROR
            is_flux = output.reduction is not None and output.reduction.kind == "flux"
            if output.along is None and output.field < fields and not is_flux:
                absolute[output.field] = min(absolute[output.field], goal.absolute)
        if not self.floors.is_self_scaled:
            least[:fields] = ERROR_FLOOR * np.array(self.floors.magnitude[:fields])
        return Accuracy(rms, pointwise, absolute, least, is_watched, len(rms))
