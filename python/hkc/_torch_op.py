"""Makes a kernel a `torch.library` operator, which `torch.compile` and autograd can see through."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental import symbolic_shapes

from . import _autograd, _tensors
from ._call import Call
from ._errors import ArgumentError
from ._kernel import Kernel
from ._native import NativeKernel, Parameter
from ._tensors import Tensor

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "cdiv": lambda a, b: (a + b - 1) // b,
    "max": torch.sym_max,
    "min": torch.sym_min,
}
# The example's own value of a symbolic size, taken without specialising the graph to it.
_hint: Callable[[Any], int] = getattr(symbolic_shapes, "size_hint", None) or getattr(  # noqa: B009
    symbolic_shapes, "hint_int"
)


class _NotSymbolicError(Exception):
    """A dimension needs more than simple arithmetic on the inputs' dimensions."""


class _TracedCall(Call):
    """A call on fake tensors, which have no addresses."""

    def _describe_tensor(self, value: Any, parameter: Parameter) -> Tensor:
        support = _tensors.torch_support()
        shape, strides = ([_hint(n) for n in sizes] for sizes in (value.shape, value.stride()))
        place = _tensors.HOST if value.is_meta else support.place(value)
        address = _hint(value.storage_offset()) * value.element_size()
        tensor = Tensor(place, address, support.type_of(value, parameter), shape, strides)
        return _tensors.unpack_pairs(tensor, parameter)


def _dimensions(parameter: Parameter) -> list[ast.expr]:
    listed = parameter.declaration.partition("[")[2]
    try:
        parsed = ast.parse("[" + listed, mode="eval").body
    except SyntaxError:
        raise _NotSymbolicError from None
    assert isinstance(parsed, ast.List)
    return parsed.elts


def _evaluate(node: ast.expr, known: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if name in known:
            return known[name]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(left, known), _evaluate(right, known))
        case ast.Call(ast.Name(name), [left, right]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_evaluate(left, known), _evaluate(right, known))
    raise _NotSymbolicError


def _symbolic_shapes(
    native: NativeKernel, values: Sequence[Any], sizes: dict[str, Any]
) -> dict[int, list[Any]]:
    """The outputs' shapes in terms of the inputs', so that one graph serves every batch size."""
    known = dict(sizes)
    fixed = []
    for parameter, value in zip(native.parameters, values, strict=False):
        if value is None:
            continue
        if not parameter.is_tensor:
            known[parameter.name] = value
            continue
        shape = list(value.shape)
        if parameter.type in _tensors.FOUR_BIT:
            shape[-1] *= 2
        for node, size in zip(_dimensions(parameter), shape, strict=True):
            match node:
                case ast.Name(name):
                    known.setdefault(name, size)
                case ast.BinOp(ast.Constant(int(k)), ast.Mult(), ast.Name(name)) | ast.BinOp(
                    ast.Name(name), ast.Mult(), ast.Constant(int(k))
                ) if k > 0:
                    known.setdefault(name, size // k)
                case _:
                    fixed.append(size)
    # A compile-time integer may have come from these, so the graph holds only for their values.
    for size in fixed:
        int(size)
    return {
        index: [_evaluate(node, known) for node in _dimensions(parameter)]
        for index, parameter in enumerate(native.parameters)
        if parameter.role == "out"
    }


def _schema(inputs: Sequence[Parameter], outputs: int) -> str:
    def declare(index: int, parameter: Parameter) -> str:
        if parameter.is_tensor:
            return f"Tensor{f'(a{index}!)' if parameter.role == 'inout' else ''} {parameter.name}"
        kind = {"bool": "bool"}.get(
            parameter.type, "SymInt" if parameter.type[0] in "iu" else "float"
        )
        if not parameter.has_default:
            return f"{kind} {parameter.name}"
        trailing = all(later.has_default for later in inputs[index:])
        return f"{kind}? {parameter.name}{'=None' if trailing else ''}"

    results = "Tensor" if outputs == 1 else f"({', '.join(['Tensor'] * outputs)})"
    return f"({', '.join(declare(i, p) for i, p in enumerate(inputs))}) -> {results}"


def _save_inputs(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.save_for_backward(*(value for value in inputs if isinstance(value, torch.Tensor)))
    ctx.scalars = tuple(value for value in inputs if not isinstance(value, torch.Tensor))


def register(
    kernel: Kernel,
    name: str,
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
    fixed: dict[str, Any],
) -> Any:
    template, sizes, constants = kernel.arrange((), fixed)
    parameters = kernel.parameters
    slots = [i for i, p in enumerate(parameters) if p.role != "out" and p.name not in fixed]
    inputs = [parameters[slot] for slot in slots]
    if not any(parameter.is_tensor for parameter in inputs):
        raise ArgumentError(f"{kernel.name}: an operator needs a tensor among its inputs")

    def place(arguments: Sequence[Any]) -> list[Any]:
        values = list(template)
        for slot, value in zip(slots, arguments, strict=False):
            values[slot] = value
        return values

    def run(*arguments: Any) -> Any:
        return kernel.results(kernel.run(place(arguments), sizes, constants))

    def trace(*arguments: Any) -> Any:
        values = place(arguments)
        examples = [_hint(v) if isinstance(v, torch.SymInt) else v for v in values]
        call = _TracedCall(kernel.name, parameters, examples, sizes)

        def infer(native: NativeKernel) -> tuple[int, tuple[NativeKernel, dict[int, Any]]]:
            status, shapes = call.infer(native)
            return status, (native, shapes)

        native, shapes = kernel.dispatch(call, constants, infer)
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        try:
            shapes = _symbolic_shapes(native, values, sizes)
        except _NotSymbolicError:  # Converting a size to `int` ties the graph to its value.
            scalars = [value for value in values if isinstance(value, torch.SymInt)]
            for size in [*scalars, *(size for tensor in tensors for size in tensor.shape)]:
                int(size)
        support = _tensors.torch_support()
        results = [
            support.empty(native.parameters[i].type, s, tensors[0]) for i, s in shapes.items()
        ]
        return results[0] if len(results) == 1 else tuple(results) or None

    op = torch.library.custom_op(
        name,
        run,
        mutates_args=[parameter.name for parameter in inputs if parameter.role == "inout"],
        schema=_schema(inputs, sum(parameter.role == "out" for parameter in parameters)),
    )
    op.register_fake(trace)
    if backward:
        op.register_autograd(backward, setup_context=setup_context or _save_inputs)
    _autograd.guard_operator(op, kernel.name, inputs)
    return op
