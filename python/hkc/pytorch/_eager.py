"""Runs one operator through its lowering, outside `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from ._graph import compile_graph
from ._host import Options


class Traced:
    """Sizes and integers are symbols, so a trace serves all calls that pass its guards."""

    def __init__(self, op: Any) -> None:
        self._op = op
        self._traces: dict[object, list[tuple[Any, Callable[[list[Any]], Any]]]] = {}

    def __call__(self, *arguments: Any) -> Any:
        # PyTorch makes no symbol of 0 or 1.
        places = [
            at
            for at, x in enumerate(arguments)
            if isinstance(x, torch.Tensor) or (type(x) is int and x not in (0, 1))
        ]
        values = [arguments[at] for at in places]
        kinds = (
            (x.dtype, x.device, x.dim())
            if isinstance(x, torch.Tensor)
            else int
            if at in places
            else x
            for at, x in enumerate(arguments)
        )
        traces = self._traces.setdefault((torch.are_deterministic_algorithms_enabled(), *kinds), [])
        scope = {"L": {f"t{number}": value for number, value in enumerate(values)}}
        run = next((run for guards, run in traces if eval(guards, SYMPY_INTERP, scope)), None)
        if run is None:
            traces.append(self._trace(arguments, places))
            run = traces[-1][1]
        return tuple(run(values))

    def _trace(
        self, arguments: tuple[Any, ...], places: list[int]
    ) -> tuple[Any, Callable[[list[Any]], Any]]:
        def call(*values: Any) -> Any:
            given = dict(zip(places, values))
            return self._op(*(given.get(at, own) for at, own in enumerate(arguments)))

        # A tensor that is passed twice here may be two tensors in the next call.
        examples = (
            x.detach() if isinstance(x, torch.Tensor) else x
            for x in (arguments[at] for at in places)
        )
        with torch.no_grad():
            module = make_fx(call, tracing_mode="symbolic")(*examples)
        run = compile_graph(module, Options(fallback=False), is_backward=False)
        fakes = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
        guards = fakes[0].fake_mode.shape_env.produce_guards_expression(fakes, ignore_static=False)
        return compile(guards or "True", "<guards>", "eval"), run
