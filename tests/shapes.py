"""A checker for jaxtyping's import hook, which enforces the shapes in the source's annotations."""

import functools
import inspect
from collections.abc import Sequence
from types import UnionType
from typing import Union, get_args, get_origin

from jaxtyping import AbstractArray


def _fits(value, annotation):
    if isinstance(annotation, type) and issubclass(annotation, AbstractArray):
        return isinstance(value, annotation)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return not hasattr(value, "shape") or all(_fits(value, part) for part in parts)
    if origin is tuple and ... not in parts:
        return all(map(_fits, value, parts))
    return origin not in (list, Sequence) or all(_fits(item, parts[0]) for item in value)


def check(function):
    """Only arrays are checked here. mypy checks the rest."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind != parameter.VAR_POSITIONAL and not _fits(
                value, parameter.annotation
            ):
                raise TypeError(f"{name} does not have the shape in its annotation")
        result = function(*arguments, **options)
        if not _fits(result, signature.return_annotation):
            raise TypeError("the result does not have the shape in its annotation")
        return result

    return checked
