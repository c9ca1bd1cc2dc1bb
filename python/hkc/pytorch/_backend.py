"""The back end that `torch.compile(model, backend="hkc")` names."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .._errors import ArgumentError
from . import _decompositions
from ._graph import compile_graph
from ._host import Options


def _read_options(mode: str | None, options: Mapping[str, Any]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := sorted(set(options) - set(known)):
        raise ArgumentError(f"hkc has no option '{unknown[0]}'; it has {', '.join(known)}")
    if mode not in (None, "reduce-overhead"):
        raise ArgumentError(f"hkc has no mode '{mode}'; it has reduce-overhead")
    return Options(**{"cudagraphs": mode is not None, **options})


class _Compiler:
    """Compiles the forward and the backward graph of one function."""

    def __init__(self, options: Options) -> None:
        self.options = options
        # The card on which the forward pass is captured.
        self.card: int | None = None

    def __call__(self, kind: str, module: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        is_backward = kind == "backward"
        run = compile_graph(module, self.options, is_backward)
        if not self.options.cudagraphs or (is_backward and self.card is None):
            return run
        # Inductor's modules take a second to import.
        from torch._dynamo.backends import cudagraphs
        from torch._inductor import cudagraph_trees

        if is_backward:
            static = range(cudagraphs.count_tangents(module))
        else:
            static = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        if cudagraphs.check_for_skip(module, 0):
            return self._after_captured_forward(run) if is_backward else run
        self.card = cudagraphs.get_device_index(module)
        captured = cudagraph_trees.cudagraphify_impl(
            run,
            [int(own.node.hint) if isinstance(own, torch.SymInt) else own for own in inputs],
            static,
            device_index=self.card,
            is_backward=is_backward,
            is_inference=kind == "inference",
            stack_traces=cudagraphs.get_stack_traces(module),
            placeholders=cudagraphs.get_placeholder_info(module.graph),
        )
        captured._boxed_call = True
        return captured

    def _after_captured_forward(self, run: Callable[..., Any]) -> Callable[..., Any]:
        from torch._inductor import cudagraph_trees

        def backward(arguments: list[Any]) -> Any:
            cudagraph_trees.get_manager(self.card).set_to_running_backward()
            return run(arguments)

        vars(backward)["_boxed_call"] = True
        return backward


def backend(
    module: Any,
    inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    compiler = _Compiler(_read_options(mode, options or {}))
    return aot_autograd(
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        inference_compiler=functools.partial(compiler, "inference"),
        decompositions=_decompositions.table(),
        partition_fn=min_cut_rematerialization_partition,
    )(module, inputs)
