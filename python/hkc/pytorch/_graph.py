"""Cuts a graph of ATen ops into hkc programs, and the nodes that stay in PyTorch."""

import operator
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves, tree_map

from .._errors import CompileError
from ._host import Host, Options
from ._lowering import LOWERINGS, SPECIALISED, Op
from ._operands import MOST_DIMS, TYPES, Buffer, Operand, find_access, type_of
from ._sizes import UnsupportedError, hint, shape_env, size_of
from ._source import Program, Scalar

aten = torch.ops.aten
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# A program ends in front of a product once it has half of either, and anywhere at the whole.
_MOST_TENSORS, _MOST_CALLS = 80, 600
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.convolution.default}
# It also ends there once it holds this many bytes of tensors that nothing will read again.
_MOST_SPENT_BYTES = 64 << 20
# These compute nothing, so they are no fallback.
_BOOKKEEPING = {
    aten._local_scalar_dense.default,
    aten._assert_scalar.default,
    aten._assert_async.msg,
    aten._assert_async.default,
    aten.sym_size.int,
    aten.sym_stride.int,
    aten.sym_numel.default,
    aten.sym_storage_offset.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
}
_named: set[str] = set()


class FallbackWarning(RuntimeWarning):
    """An op runs in PyTorch."""


def fake_of(argument: Any) -> Any:
    return fx.node.map_arg(argument, lambda node: node.meta.get("val"))


def _tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _is_plain(fake: Any) -> bool:
    return (
        isinstance(fake, torch.Tensor)
        and fake.dtype in TYPES
        and fake.layout == torch.strided
        and not (fake.is_neg() or fake.is_nested)
    )


def _is_view(node: fx.Node) -> bool:
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def _new_result(fake: Any) -> Any:
    if not isinstance(fake, torch.Tensor):
        return size_of(fake)
    if not _is_plain(fake):
        raise UnsupportedError(f"it gives a tensor of {fake.dtype}, {fake.layout}")
    result = Operand.like(Buffer(type_of(fake.dtype)), fake)
    if result.count != 0 and (result.offset != 0 or not result.is_dense):
        reach = sum((n - 1) * stride for n, stride in zip(result.shape, result.strides))
        result.buffer.settle([result.offset + reach + 1])
    return result


class Cutter:
    """Takes the nodes in order. Those that it lowers join the open program."""

    def __init__(self, module: fx.GraphModule, options: Options, is_backward: bool) -> None:
        self.module, self.options, self.is_backward = module, options, is_backward
        self.host = Host(options)
        self.program = Program()
        self.device: Any = None
        self.seed: Operand | None = None
        # Operands, in the structure of the node's value. Nodes of the host alone have none.
        self.operands: dict[fx.Node, Any] = {}
        self.copies: dict[fx.Node, Any] = {}
        # The nodes in the open program's own buffers that later nodes read.
        self.live: dict[fx.Node, set[fx.Node]] = {}
        # The buffers that are freed after their last reader, with the readers to come.
        self.readers: dict[Buffer, set[fx.Node]] = {}
        self.bytes: dict[Buffer, int] = {}
        self.has_gpu = any(
            own.is_cuda for node in module.graph.nodes for own in _tensors_in(fake_of(node))
        )

    def run(self) -> Callable[[list[Any]], Any]:
        for node in self.module.graph.nodes:
            self._take(node)
            if node.users and any(
                own.buffer not in self.host.tensors for own in self._operands_of(node)
            ):
                self.live[node] = set(node.users)
            for source in node.all_input_nodes:
                self.live.get(source, set()).discard(node)
                if not self.live.get(source, True):
                    del self.live[source]
            self._count_readers(node)
        return self.host.finish(self.module)

    def _count_readers(self, node: fx.Node) -> None:
        # The caller keeps its arguments. What the forward pass saved is the graph's to free.
        is_kept = node.op == "placeholder" and (not self.is_backward or "primals" in node.name)
        for own in self._operands_of(node):
            if own.buffer not in self.bytes:
                self.bytes[own.buffer] = (
                    0 if is_kept else hint(own.count) * _tensors_in(fake_of(node))[0].itemsize
                )
            self.readers.setdefault(own.buffer, set()).update(node.users)
        for source in node.all_input_nodes:
            for own in self._operands_of(source):
                self.readers[own.buffer].discard(node)

    def _operands_of(self, node: fx.Node) -> list[Operand]:
        return [own for own in tree_leaves(self.operands.get(node)) if isinstance(own, Operand)]

    def _take(self, node: fx.Node) -> None:
        fake = fake_of(node)
        tensors = _tensors_in((fake, fake_of(node.args), fake_of(node.kwargs)))
        if node.op != "call_function":
            self._leave(node)
        elif node.target is aten._assert_tensor_metadata.default:
            pass
        elif node.target is operator.getitem and node.args[0] in self.operands:
            self._pick(node)
        elif isinstance(fake, (*_SYMBOLIC, int)) and tensors and self.host.knows(size_of(fake)):
            self.copies[node] = self.host.evaluate(size_of(fake))
        elif _is_view(node):
            if not self._view(node):
                self._leave(node)
        elif (
            node.target in _BOOKKEEPING
            or node.target is operator.getitem
            or self._is_transfer(node, tensors)
        ):
            self._leave(node)
        else:
            try:
                self._lower(node)
            except UnsupportedError as error:
                self._report(node, str(error))
                self._leave(node)

    def _pick(self, node: fx.Node) -> None:
        value = self.operands[node.args[0]][node.args[1]]
        if isinstance(value, Operand | tuple | list):
            self.operands[node] = value
        else:
            self.copies[node] = self.host.evaluate(value)

    def _is_transfer(self, node: fx.Node, tensors: list[Any]) -> bool:
        """Beside a GPU, the host's own work is left to it."""
        devices = {own.device for own in tensors if own.dim() or own.is_cuda}
        results = _tensors_in(fake_of(node))
        is_on_host = self.has_gpu and not any(own.is_cuda for own in results) and bool(results)
        return not tensors or len(devices) > 1 or is_on_host or bool(node.kwargs.get("pin_memory"))

    def _view(self, node: fx.Node) -> bool:
        base, fake = self.operands.get(node.args[0]), fake_of(node)
        source = fake_of(node.args[0])
        if base is None or not all(
            _is_plain(own) and own.dtype == source.dtype for own in _tensors_in(fake)
        ):
            return False
        if "as_strided" in str(node.target) and base.buffer.is_input:
            return False
        if not all(torch._C._is_alias_of(source, own) for own in _tensors_in(fake)):
            # PyTorch's passes have replaced its source since.
            with source.fake_mode:
                fake = node.meta["val"] = node.target(*fake_of(node.args), **fake_of(node.kwargs))
            if not all(torch._C._is_alias_of(source, own) for own in _tensors_in(fake)):
                return False
        start = size_of(source.storage_offset()) - base.offset
        views = tree_map(lambda own: Operand.like(base.buffer, own, start), fake)
        if base.buffer.is_input and not all(
            own.count == 0 or find_access(own) for own in tree_leaves(views)
        ):
            return False
        if not all(map(self.host.can_place, tree_leaves(views))):
            return False
        self.operands[node] = views
        return True

    def _report(self, node: fx.Node, reason: str) -> None:
        name = str(
            getattr(node.target, "overloadpacket", None)
            or getattr(node.target, "__name__", node.target)
        )
        if not self.options.fallback:
            place = (node.meta.get("stack_trace") or "").strip().splitlines()[-2:]
            raise CompileError("\n".join([f"hkc cannot compile {name}: {reason}", *place]), ())
        if name not in _named:
            _named.add(name)
            warnings.warn(f"hkc: {name} runs in PyTorch: {reason}", FallbackWarning, stacklevel=1)

    # ---- On the host ----

    def _on_host(self, node: fx.Node) -> Any:
        if node not in self.copies:
            if any(own.buffer not in self.host.tensors for own in self._operands_of(node)):
                self._close()
            self.copies[node] = tree_map(self.host.view, self.operands[node])
        return self.copies[node]

    def _leave(self, node: fx.Node) -> None:
        if node.op == "output" or getattr(
            getattr(node.target, "_schema", None), "is_mutable", False
        ):
            self._close()
        fake = fake_of(node)
        self.copies[node] = self.host.copy(node, fake, self._on_host)
        if _is_plain(fake) and fake.dim() <= MOST_DIMS and node.op != "output":
            self.operands[node] = self.host.adopt(self.copies[node], fake)

    def _close(self) -> None:
        outputs = {
            own.buffer: own
            for node in self.live
            for own in self._operands_of(node)
            if own.buffer not in self.host.tensors
        }
        self.host.launch(self.program, list(outputs.values()), self.device)
        self.program, self.seed, self.live = Program(), None, {}
        self.readers = {own: rest for own, rest in self.readers.items() if rest}

    # ---- In the open program ----

    def _argument(self, node: fx.Node) -> Any:
        fake = fake_of(node)
        if node.op == "get_attr" and not isinstance(fake, torch.Tensor):
            return getattr(self.module, node.target)
        if isinstance(fake, torch.SymFloat | torch.SymBool):
            scalar = Scalar(f"number{len(self.host.scalars)}", "f64")
            self.host.scalars[scalar] = self._on_host(node)
            return scalar
        if not isinstance(fake, torch.Tensor):
            return size_of(fake)
        if node not in self.operands:
            raise UnsupportedError(
                f"it takes a tensor of {fake.dtype}, {fake.layout} and rank {fake.dim()}"
            )
        if fake.device != self.device:
            return self.host.adopt(
                self.host.to_device(self._on_host(node), fake.dtype, self.device), fake
            )
        operand: Operand = self.operands[node]
        if not operand.buffer.is_input and operand.buffer in self.host.tensors:
            return self.host.readopt(operand)
        return operand

    def _draw_seed(self) -> Operand:
        self.seed = self.seed or self.host.draw_seed(self.device)
        return self.seed

    def _is_full(self, node: fx.Node) -> bool:
        tensors = (
            sum(own.is_input for own in self.program.buffers)
            + len(self.live)
            + len(self.program.checks)
        )
        share = max(tensors / _MOST_TENSORS, len(self.program.calls) / _MOST_CALLS)
        if node.target not in _PRODUCTS:
            return share >= 1
        spent = (own for own, rest in self.readers.items() if not rest and own in self.host.tensors)
        return share >= 0.5 or sum(map(self.bytes.__getitem__, spent)) >= _MOST_SPENT_BYTES

    def _lower(self, node: fx.Node) -> None:
        fake = fake_of(node)
        if node.target not in LOWERINGS:
            raise UnsupportedError("it has no lowering")
        device = _tensors_in(fake)[0].device
        if device.type not in ("cpu", "cuda"):
            raise UnsupportedError(f"it is on the device {device}")
        if device != self.device or self._is_full(node):
            self._close()
        self.device = device
        arguments, keywords = fx.node.map_arg((node.args, node.kwargs), self._argument)
        value = tree_map(_new_result, fake)
        results = list(value) if isinstance(value, tuple | list) else [value]
        picked = {user.args[1] for user in node.users if user.target is operator.getitem}
        is_used = [not picked or number in picked for number in range(len(results))]
        name = node.target.__name__.partition(".")[0]
        is_prim = node.target.namespace == "prims"
        trial = self.program.copy()
        op = Op(
            name,
            trial,
            fake_of(node.args),
            results,
            is_used,
            device.type == "cuda",
            is_prim,
            self._draw_seed,
        )
        operands = [own for own in tree_leaves(value) if isinstance(own, Operand)]
        if any(own.count != 0 for own in operands):
            LOWERINGS[node.target](op, *arguments, **keywords)
        if not all(map(self.host.knows, trial.symbols)) or not all(
            map(self.host.can_place, operands)
        ):
            raise UnsupportedError("a size depends on data")
        self.program, self.operands[node] = trial, value


def compile_graph(
    module: fx.GraphModule, options: Options, is_backward: bool
) -> Callable[[list[Any]], Any]:
    """The result takes a list of the arguments, and empties it."""
    fakes = [own for node in module.graph.nodes for own in tree_leaves(fake_of(node))]
    for node in module.graph.nodes:
        for number, dims in SPECIALISED.get(node.target, {}).items():
            value = fake_of(node.args[number])
            for size in tree_leaves(list(value.shape) if torch.is_tensor(value) else value)[dims]:
                int(size)  # Adds a guard.
    mode = torch._guards.detect_fake_mode(fakes)
    token = shape_env.set(mode.shape_env if mode else None)
    try:
        return Cutter(module, options, is_backward).run()
    finally:
        shape_env.reset(token)
