"""Forward-mode differentiation of an ONNX graph, so that derivatives need no torch either."""

from collections.abc import Callable, Collection, Sequence
from itertools import count

import onnx
from onnx import NodeProto, TensorProto, helper

# Linear in their first input; any others are indices.
_LINEAR = set(
    "Expand Flatten Gather GatherElements GatherND Identity Neg ReduceMean ReduceSum Reshape Slice "  # noqa: SIM905
    "Split Squeeze Tile Transpose Unsqueeze".split()
)
_FLAT = {"Floor", "Greater", "Less", "Round", "Shape"}
_REAL = {TensorProto.FLOAT, TensorProto.DOUBLE}


def tangent_name(name: str, direction: int) -> str:
    return f"{name}'{direction}"


def push_forward(content: bytes, directions: Sequence[Collection[str]]) -> bytes:
    """The graph with one more output for each direction, which lists the inputs that move in it.

    Each of those inputs gains a twin for its tangent. The values are computed once for all.
    """
    model = onnx.load_from_string(content)
    graph = model.graph
    nodes, inputs, (output,) = list(graph.node), list(graph.input), graph.output
    builder = _Builder(graph)
    for direction, moving in enumerate(directions):
        builder.tangents = {name: tangent_name(name, direction) for name in moving}
        for node in nodes:
            if node.op_type not in _FLAT and any(name in builder.tangents for name in node.input):
                builder.differentiate(node)
        twins = [(graph.input, value) for value in inputs if value.name in moving]
        for collection, value in [*twins, (graph.output, output)]:
            collection.append(
                helper.make_value_info(tangent_name(value.name, direction), value.type)
            )
        last = builder.tangent_or_zero(output.name)
        graph.node.append(helper.make_node("Identity", [last], [graph.output[-1].name]))
    return model.SerializeToString()


class _Builder:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._numbers = graph, count()
        self._types = {v.name: v.type for v in (*graph.input, *graph.value_info, *graph.output)}
        self._made: dict[tuple[object, ...], str] = {}
        self.tangents: dict[str, str] = {}

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        """Made once, so that the directions share their slopes."""
        key = (kind, *inputs, *attributes.items())
        if key not in self._made:
            self._made[key] = name = f"d{next(self._numbers)}"
            self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))  # type: ignore[arg-type]
        return self._made[key]

    def constant(self, value: float, like: str) -> str:
        return self.op("CastLike", self.op("Constant", value_float=value), like)

    def tangent_or_zero(self, name: str) -> str:
        return self.tangents.get(name) or self.op("Sub", name, name)

    def repeat(self, node: NodeProto, *inputs: str) -> list[str]:
        """The same operation on other inputs."""
        outputs = [f"d{next(self._numbers)}" for _ in node.output]
        copy = helper.make_node(node.op_type, inputs, outputs)
        copy.attribute.extend(node.attribute)
        self._graph.node.append(copy)
        return outputs

    def differentiate(self, node: NodeProto) -> None:
        kind, inputs = node.op_type, list(node.input)
        moved = [self.tangents.get(name) for name in inputs]
        if kind == "Cast" and helper.get_node_attr_value(node, "to") not in _REAL:
            return
        if kind in _LINEAR or kind == "Cast":
            found = self.repeat(node, self.tangents[inputs[0]], *inputs[1:])
        elif kind == "Pad":  # With zeros, whatever the values were padded with.
            found = self.repeat(
                node,
                self.tangents[inputs[0]],
                inputs[1],
                *(["", *inputs[3:]] if inputs[3:] else []),
            )
        elif kind in ("Concat", "Where"):
            kept = inputs[: kind == "Where"]
            found = self.repeat(node, *kept, *map(self.tangent_or_zero, inputs[len(kept) :]))
        elif kind in ("Add", "Sub") and all(moved):
            found = self.repeat(node, *filter(None, moved))
        else:
            first, *others = self._terms(node, moved)
            for term in others:
                first = self.op("Add", first, term)
            found = [first]
        self.tangents |= dict(zip(node.output, found, strict=True))

    def _terms(self, node: NodeProto, moved: list[str | None]) -> list[str]:
        """What each input that moves adds to the tangent."""
        kind, inputs, result, terms = node.op_type, list(node.input), node.output[0], []
        for place, tangent in enumerate(moved):
            if tangent is None:
                continue
            if kind in ("Mul", "MatMul", "Gemm") and place < 2:
                terms += self.repeat(node, *(tangent if i == place else inputs[i] for i in (0, 1)))
            elif kind in ("Add", "Sub", "Gemm"):
                term = self.op("Neg", tangent) if (kind, place) == ("Sub", 1) else tangent
                is_whole = inputs[place] in self._types and self._types[
                    inputs[place]
                ] == self._types.get(result)
                terms.append(
                    term if is_whole else self.op("Expand", term, self.op("Shape", result))
                )
            elif kind == "Div":
                ratio = self.op("Div", tangent, inputs[1])
                terms.append(self.op("Mul", ratio, self.op("Neg", result)) if place else ratio)
            elif (kind, place) == ("Pow", 0):
                power = self.op("CastLike", inputs[1], result)
                lower = self.op("Pow", inputs[0], self.op("Sub", power, self.constant(1.0, result)))
                terms.append(self.op("Mul", tangent, self.op("Mul", power, lower)))
            else:
                terms.append(self.op("Mul", tangent, _SLOPES[kind](self, inputs[0], result)))
        return terms


_SLOPES: dict[str, Callable[[_Builder, str, str], str]] = {
    "Exp": lambda b, x, y: y,
    "Log": lambda b, x, y: b.op("Reciprocal", x),
    "Sin": lambda b, x, y: b.op("Cos", x),
    "Cos": lambda b, x, y: b.op("Neg", b.op("Sin", x)),
    "Sigmoid": lambda b, x, y: b.op("Sub", y, b.op("Mul", y, y)),
    "Tanh": lambda b, x, y: b.op("Sub", b.constant(1.0, x), b.op("Mul", y, y)),
    "Sqrt": lambda b, x, y: b.op("Div", b.constant(0.5, x), y),
    "Reciprocal": lambda b, x, y: b.op("Neg", b.op("Mul", y, y)),
    "Softplus": lambda b, x, y: b.op("Sigmoid", x),
    "Relu": lambda b, x, y: b.op("Sign", y),
    "Clip": lambda b, x, y: b.op("CastLike", b.op("Equal", x, y), x),
    # One-sided at 0, which is a face of the box for many a parameter.
    "Abs": lambda b, x, y: b.op(
        "Where", b.op("Equal", x, y), b.constant(1.0, x), b.constant(-1.0, x)
    ),
}
