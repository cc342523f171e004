"""A request's options are declared once for the model and once for the wire, and the two agree."""

from typing import get_type_hints

import numpy as np
import pytest

from dldmf_client.schemas import JacobianRequest, SolveRequest
from dldmf_model import InvalidRequestError
from dldmf_model.serving._options import DEFAULT_OPTIONS, JacobianOptions, SolveOptions
from dldmf_service.cli import main


@pytest.mark.parametrize(
    ("wire", "own"), [(SolveRequest, SolveOptions), (JacobianRequest, JacobianOptions)]
)
def test_they_have_the_same_keys_defaults_and_choices(wire, own):
    fields, types = wire.model_fields, get_type_hints(own)
    assert fields.keys() - {"model", "mu"} == types.keys()
    for key in types.keys() - {"derivatives"}:
        assert fields[key].default == DEFAULT_OPTIONS[key]
    for key in wire.scalar_options():
        assert fields[key].annotation == types[key]


def test_the_command_has_every_option_but_the_lists_of_points():
    options = {parameter.name for parameter in main.commands["solve"].params}
    assert SolveOptions.__annotations__.keys() - options == {"points"}


def test_a_misspelt_option_is_named(cdr):
    with pytest.raises(InvalidRequestError, match="did you mean 'tolerance'"):
        cdr.solve([3, 0.5, 2], x=[0], t=[1], tolerence=1e-3)


@pytest.mark.parametrize("points", [{}, {"x": [np.pi - 0.7, np.pi + 1.3]}])
def test_answering_leaves_a_plan_as_it_was_made(cdr, points):
    mu = [[3, 0.5, 2], [45, 1, 2], [3.1, 0.5, 2]]
    plan = cdr.plan(cdr.check(mu, t=[0, 0.1], reduce="max", derivatives=[], **points))
    for array in (plan.errors, plan.solver_rows, plan.query.mu):
        array.flags.writeable = False
    first, second = cdr.answer(plan), cdr.answer(plan)
    assert (first.source, first.error_absolute) == (second.source, second.error_absolute)
    np.testing.assert_array_equal(first.jacobian, second.jacobian)
