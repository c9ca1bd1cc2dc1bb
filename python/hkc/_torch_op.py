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


class Operator:
    def __init__(
        self,
        kernel: Kernel,
        name: str,
        backward: Callable[..., Any] | None,
        setup_context: Callable[..., None] | None,
        fixed: dict[str, Any],
    ) -> None:
        self.kernel, self._name = kernel, name
        self._template, self._sizes, self.constants = kernel.arrange((), fixed)
        parameters = kernel.parameters
        self._slots = [
            i for i, p in enumerate(parameters) if p.role != "out" and p.name not in fixed
        ]
        inputs = [parameters[slot] for slot in self._slots]
        if not any(parameter.is_tensor for parameter in inputs):
            raise ArgumentError(f"{kernel.name}: an operator needs a tensor among its inputs")
        self._outputs = [parameter.name for parameter in parameters if parameter.role == "out"]
        # The programs of its derived gradients, which a compiled graph must see as operators too.
        self._parts: dict[Kernel, Operator] = {}

        def run(*arguments: Any) -> Any:
            return kernel.results(kernel.run(self.place(arguments), self._sizes, self.constants))

        self.op = torch.library.custom_op(
            name,
            run,
            mutates_args=[parameter.name for parameter in inputs if parameter.role == "inout"],
            schema=_schema(inputs, len(self._outputs)),
        )
        self.op.register_fake(self._trace)
        if backward:
            self.op.register_autograd(backward, setup_context=setup_context or _save_inputs)
        _autograd.guard_operator(self, has_backward=backward is not None)

    def place(self, arguments: Sequence[Any]) -> list[Any]:
        values = list(self._template)
        for slot, value in zip(self._slots, arguments, strict=False):
            values[slot] = value
        return values

    def describe(self, values: Sequence[Any]) -> Call:
        examples = [_hint(v) if isinstance(v, torch.SymInt) else v for v in values]
        return _TracedCall(self.kernel.name, self.kernel.parameters, examples, self._sizes)

    def launch(self, kernel: Kernel, arguments: dict[str, Any]) -> dict[str, Any]:
        if kernel is not self.kernel and kernel not in self._parts:
            # A graph that is cached by its operators' names must not meet another program.
            name = f"{self._name}_{kernel.name.rpartition('_')[2]}_{kernel.digest}"
            self._parts[kernel] = Operator(kernel, name, None, None, self._sizes)
        own = self._parts.get(kernel, self)
        results = own.op(*(arguments[kernel.parameters[slot].name] for slot in own._slots))
        listed = [results] if len(own._outputs) == 1 else results or ()
        return dict(zip(own._outputs, listed, strict=True))

    def _trace(self, *arguments: Any) -> Any:
        values = self.place(arguments)
        call = self.describe(values)

        def infer(native: NativeKernel) -> tuple[int, tuple[NativeKernel, dict[int, Any]]]:
            status, shapes = call.infer(native)
            return status, (native, shapes)

        native, shapes = self.kernel.dispatch(call, self.constants, infer)
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        try:
            shapes = _symbolic_shapes(native, values, self._sizes)
        except _NotSymbolicError:  # Converting a size to `int` ties the graph to its value.
            scalars = [value for value in values if isinstance(value, torch.SymInt)]
            for size in [*scalars, *(size for tensor in tensors for size in tensor.shape)]:
                int(size)
        support = _tensors.torch_support()
        results = [
            support.empty(native.parameters[i].type, s, tensors[0]) for i, s in shapes.items()
        ]
        return results[0] if len(results) == 1 else tuple(results) or None
