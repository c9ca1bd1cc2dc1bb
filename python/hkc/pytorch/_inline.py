"""Puts a graph of ops on single elements, such as FlexAttention's `score_mod`, into a kernel."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import fx

from ._indexing import wrapped
from ._lowering import LOWERINGS, Op
from ._operands import Buffer, Operand, type_of
from ._sizes import UnsupportedError, size_of
from ._source import Kernel, literal

aten = torch.ops.aten


@dataclass
class Scatter:
    """The gradient of a captured tensor: a value to add at these indices."""

    indices: list[str]
    value: str


@dataclass
class _Picked:
    """A tensor, some of whose leading indices are known."""

    tensor: Operand
    indices: list[str]


@dataclass
class _ElementOp(Op):
    """An element is an operand with no dimensions, whose buffer's name is its value in source."""

    into: Any = field(default=None)

    def kernel(self) -> Any:
        raise UnsupportedError(f"its function has {self.name}, which needs a kernel of its own")

    def map(self, result: Operand, formula: Callable[..., str], *inputs: Any) -> Operand:
        texts = (x.buffer.name if isinstance(x, Operand) else x for x in inputs)
        result.buffer.name = self.into.let(f"{result.type}({formula(self.into, *texts)})")
        return result


def element(text: str, type_name: str) -> Operand:
    return Operand(Buffer(type_name, name=text), (), ())


def inline(
    op: Op, k: Kernel, module: fx.GraphModule, elements: Sequence[Operand], captured: Sequence[Any]
) -> Any:
    """Gives the graph's results: source, a `Scatter`, or None."""
    values: dict[fx.Node, Any] = {}

    def settle(picked: _Picked) -> Any:
        tensor = picked.tensor
        return (
            picked
            if len(picked.indices) < tensor.rank
            else element(k.let(k.load(tensor, picked.indices)), tensor.type)
        )

    def index(base: _Picked, indices: Sequence[Any]) -> Any:
        lengths = base.tensor.shape[len(base.indices) :]
        texts = (x.buffer.name if isinstance(x, Operand) else k.size(x) for x in indices)
        return settle(
            _Picked(base.tensor, base.indices + [wrapped(k, *own) for own in zip(texts, lengths)])
        )

    def evaluate(node: fx.Node) -> Any:
        fake = node.meta.get("val")
        arguments, keywords = fx.node.map_arg((node.args, node.kwargs), values.get)
        is_on_elements = getattr(fake, "shape", None) == () and not any(
            isinstance(own, _Picked | Scatter) for own in arguments
        )
        if node.op == "get_attr":
            constant = operator.attrgetter(node.target)(module)
            if constant.dim() == 0:
                with torch._subclasses.fake_tensor.unset_fake_temporarily():
                    return element(
                        literal(constant.item(), type_of(constant.dtype)), type_of(constant.dtype)
                    )
        elif isinstance(fake, torch.SymInt | int):
            return size_of(fake)
        elif node.target in (aten.alias.default, aten.detach.default):
            return arguments[0]
        elif node.target is aten.index.Tensor and None not in arguments[1]:
            return index(*arguments)
        elif node.target is aten.select.int and arguments[1] == 0:
            return index(arguments[0], arguments[2:])
        elif str(node.target) == "flex_lib.zeros_and_scatter.default":
            shape, indices, value = arguments
            return Scatter(
                [wrapped(k, x.buffer.name, n) for x, n in zip(indices, shape)], value.buffer.name
            )
        elif node.target in LOWERINGS and is_on_elements:
            own = _ElementOp(**{each.name: getattr(op, each.name) for each in fields(Op)}, into=k)
            own.name, own.results = (
                node.target.__name__.partition(".")[0],
                [element("", type_of(fake.dtype))],
            )
            own.fakes = fx.node.map_arg(node.args, lambda source: source.meta["val"])
            LOWERINGS[node.target](own, *arguments, **keywords)
            return own.result
        raise UnsupportedError(f"its function has {node.target}, which is not on single elements")

    given = [
        *elements,
        *(settle(_Picked(x, [])) if isinstance(x, Operand) else x for x in captured),
    ]
    values.update(zip(module.graph.find_nodes(op="placeholder"), given))
    for node in module.graph.nodes:
        if node.op in ("call_function", "get_attr"):
            values[node] = evaluate(node)

    def finish(node: fx.Node) -> Any:
        return values[node].buffer.name if isinstance(values[node], Operand) else values[node]

    return torch.utils._pytree.tree_leaves(
        fx.node.map_arg(module.graph.output_node().args[0], finish)
    )
