"""Builds the graph that runs on the host: allocations, launches, and what stays in PyTorch."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import sympy
import torch
from torch import fx
from torch._C._dynamo.guards import _reinterpret_tensor
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .._module import load, load_text
from ._operands import TYPES, Buffer, Operand, type_of
from ._sizes import Size, is_static, size_of
from ._source import Program, Scalar

_DTYPES = {name: dtype for dtype, name in TYPES.items()}


@dataclass(frozen=True)
class Options:
    fallback: bool = True
    device: str | None = None
    dump: str | Path | None = None
    cudagraphs: bool = False


def _launcher(text: str, options: Options, is_cuda: bool) -> Callable[..., None]:
    name = f"graph_{hashlib.sha256(text.encode()).hexdigest()[:12]}.tile"
    if options.dump is None:
        kernel = load_text(name, text, options.device)[None]
    else:
        path = Path(options.dump, name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        kernel = load(path, device=options.device)["graph"]

    def launch(*values: Any) -> None:
        kernel.run(values, {}, ())

    def launch_on_host(*values: Any) -> None:
        # Weights that are mapped from a file may lie at any address.
        launch(
            *(x.clone() if torch.is_tensor(x) and x.data_ptr() % x.itemsize else x for x in values)
        )

    return launch if is_cuda else launch_on_host


def _with_strides(tensor: Any, strides: Sequence[int]) -> Any:
    """An op's strides may differ from those that PyTorch foretold, on which views rely."""
    if all(
        n < 2 or own == wanted for n, own, wanted in zip(tensor.shape, tensor.stride(), strides)
    ):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


class Host:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.graph = fx.Graph()
        self.tensors: dict[Buffer, fx.Node] = {}
        self.scalars: dict[Scalar, fx.Node] = {}
        self._tracer = fx.proxy.GraphAppendingTracer(self.graph)

        self._symbols: dict[Any, fx.Proxy] = {}
        self._inputs: dict[Buffer, Buffer] = {}
        self._launchers: dict[tuple[str, Any], Callable[..., None]] = {}

    def finish(self, module: fx.GraphModule) -> Callable[[list[Any]], Any]:
        self.graph.set_codegen(fx.graph._BoxedCodeGen())
        forward = fx.GraphModule(module, self.graph).forward

        def run(arguments: list[Any]) -> Any:
            return forward(arguments)

        vars(run)["_boxed_call"] = True
        return run

    def _call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> fx.Node:
        return self.graph.call_function(function, arguments, keywords)

    # ---- Sizes ----

    def knows(self, size: Any) -> bool:
        if isinstance(size, sympy.Basic):
            return bool(size.free_symbols <= self._symbols.keys())
        return isinstance(size, int)

    def can_place(self, operand: Operand) -> bool:
        return all(map(self.knows, (*operand.shape, *operand.strides, operand.offset)))

    def evaluate(self, size: Size) -> Any:
        if size is None or is_static(size):
            return size_of(size)
        return sympy_interp(PythonReferenceAnalysis, self._symbols, size).node

    def _sizes(self, sizes: Sequence[Size]) -> tuple[Any, ...]:
        return tuple(map(self.evaluate, sizes))

    def _learn(self, node: fx.Node, fake: Any) -> None:
        def note(size: Any, read: Callable[[], fx.Node]) -> None:
            if isinstance(symbol := size_of(size), sympy.Symbol) and symbol not in self._symbols:
                self._symbols[symbol] = fx.Proxy(read(), self._tracer)

        note(fake, lambda: node)
        if isinstance(fake, torch.Tensor) and fake.layout == torch.strided:
            for method in ("size", "stride"):
                for dim, size in enumerate(getattr(fake, method)()):
                    note(size, functools.partial(self.graph.call_method, method, (node, dim)))

    # ---- Tensors ----

    def copy(self, node: fx.Node, fake: Any, lookup: Callable[[fx.Node], Any]) -> fx.Node:
        """Of a node of the source graph."""
        arguments, keywords = fx.node.map_arg((node.args, node.kwargs), lookup)
        own = self.graph.create_node(node.op, node.target, arguments, keywords, node.name)
        self._learn(own, fake)
        is_made = node.op == "call_function" and isinstance(fake, torch.Tensor)
        if is_made and fake.layout == torch.strided:
            strides = list(map(size_of, fake.stride()))
            if 0 not in strides and all(map(self.knows, strides)):
                return self._call(_with_strides, own, self._sizes(strides))
        return own

    def adopt(self, tensor: fx.Node, fake: Any) -> Operand:
        """As an input for programs."""
        operand = Operand.like(
            Buffer(type_of(fake.dtype), is_input=True), fake, size_of(fake.storage_offset())
        )
        operand.buffer.shape, operand.buffer.strides = operand.shape, operand.strides
        self.tensors[operand.buffer] = tensor
        return operand

    def readopt(self, operand: Operand) -> Operand:
        """What an earlier program wrote, as an input for later ones."""
        if operand.buffer not in self._inputs:
            self._inputs[operand.buffer] = replace(operand.buffer, is_input=True, is_anchored=False)
            self.tensors[self._inputs[operand.buffer]] = self.tensors[operand.buffer]
        return replace(operand, buffer=self._inputs[operand.buffer])

    def view(self, operand: Any) -> Any:
        if not isinstance(operand, Operand):
            return self.evaluate(operand)
        buffer = operand.buffer
        if (operand.shape, operand.strides, operand.offset) == (buffer.shape, buffer.strides, 0):
            return self.tensors[buffer]
        layout = (
            self._sizes(operand.shape),
            self._sizes(operand.strides),
            self.evaluate(operand.offset),
        )
        return self._call(_reinterpret_tensor, self.tensors[buffer], *layout)

    def to_device(self, scalar: fx.Node, dtype: Any, device: Any) -> fx.Node:
        """Passes it as a kernel's argument, so the stream does not wait for a copy."""
        return self._call(
            torch.full, (), self.graph.call_method("item", (scalar,)), dtype=dtype, device=device
        )

    def draw_seed(self, device: Any) -> Operand:
        buffer = Buffer("i64", (), is_input=True)
        self.tensors[buffer] = self._call(torch.randint, 2**63 - 1, (), device=device)
        return Operand(buffer, (), ())

    def launch(self, program: Program, results: Sequence[Operand], device: Any) -> None:
        for result in results:
            if result.buffer.shape is None:
                result.buffer.settle([result.count])
        buffers = [*(result.buffer for result in results), *program.checks]
        for buffer in buffers:
            shape = self._sizes(buffer.shape or ())
            self.tensors[buffer] = self._call(
                torch.empty, shape, dtype=_DTYPES[buffer.type], device=device
            )
        outputs = [buffer for buffer in buffers if buffer in program.buffers]
        if not outputs:
            return
        program.prune(outputs)
        text = program.text(outputs)
        if (text, device) not in self._launchers:
            self._launchers[text, device] = _launcher(text, self.options, device.type == "cuda")
        inputs = [buffer for buffer in program.buffers if buffer.is_input]
        self._call(
            self._launchers[text, device],
            *(self.tensors[buffer] for buffer in (*inputs, *outputs)),
            *(self.scalars[scalar] for scalar in program.scalars),
            *self._sizes(sorted(program.symbols, key=str)),
        )
        for buffer, message in program.checks.items():
            self._call(torch.ops.aten._assert_async.msg, self.tensors[buffer], message)
