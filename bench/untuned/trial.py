"""One case in one process: builds it, checks it, and times it beside its peers."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import hkc
import numpy as np
import torch
from context import Bench, MismatchError
from race import Launch, in_graph, take_turns

from .problem import Problem, Tensor, as_tuple
from .problems import maker_of
from .steering import steering
from .table import Case

ROUNDS, WARM_UP = 9, 3
# Begins the progress message of whatever a peer does, so that a crash or a hang can be laid to it.
PEER = "peer "


def _prepare(case: Case, kernel: hkc.Kernel, target: str) -> tuple[Problem, Launch]:
    """The launch gives hkc's results."""
    given = {
        name: torch.tensor(value) if isinstance(value, np.ndarray) else value
        for name, value in steering(case).items()
    }
    problem = maker_of(case.kernel)(**given)
    inputs = [parameter for parameter in kernel.parameters if parameter.role in ("in", "inout")]
    arguments = {p.name: tensor for p, tensor in zip(inputs, problem.inputs, strict=True)}
    for name, tensor in arguments.items():
        if target == "gfx942" and tensor.dtype == torch.float8_e4m3fn:
            arguments[name] = tensor.float().to(torch.float8_e4m3fnuz)
    arguments |= {p.name: given.get(p.name) for p in kernel.parameters if p.role == "scalar"}
    updated = [arguments[parameter.name] for parameter in inputs if parameter.role == "inout"]
    accumulator = problem.accumulator

    def launch() -> tuple[Tensor, ...]:
        if accumulator is not None:
            accumulator.zero_()
        return *as_tuple(kernel(**arguments)), *updated

    return problem, launch


def _checked(bench: Bench, case: Case) -> tuple[Sequence[Problem], Sequence[Launch], float]:
    """A problem and a launch for each copy, and the error of the first."""
    bench.progress("making the inputs")
    if not bench.is_simulated:
        torch.set_default_device("cuda")
    torch.manual_seed(0)
    kernel = hkc.load(case.file, device=bench.device, defines=case.defines)[case.kernel]
    target = hkc.device(bench.device).target
    problems, launches = zip(*(_prepare(case, kernel, target) for _ in range(case.copies)))
    bench.progress("hkc's first launch")
    # Before the reference, whose freed memory could fill an output that hkc leaves unwritten.
    results = launches[0]()
    error = problems[0].judge(*results)
    if not error <= problems[0].tolerance:
        raise MismatchError(f"wrong by {error:.2g}, and {problems[0].tolerance:g} is allowed")
    return problems, launches, error


def check(case: Case, bench: Bench) -> dict[str, Any]:
    return {"error": _checked(bench, case)[2]}


def _gist(error: object) -> str:
    return " ".join(str(error).split())[:120]


def _working_peers(
    bench: Bench, problems: Sequence[Problem], names: Sequence[str], notes: list[str]
) -> dict[str, list[Launch]]:
    """A launch for each copy. An inaccurate peer is noted, and still counts."""
    peers = {}
    for name in names:
        bench.progress(PEER + name)
        launches = [problem.peers[name] for problem in problems]
        try:
            error = problems[0].judge(*as_tuple(launches[0]()))
            for launch in launches[1:]:
                launch()
        except Exception as failure:
            notes.append(f"no {name}: {_gist(failure) or type(failure).__name__}")
        else:
            peers[name] = launches
            if not error <= problems[0].tolerance:
                notes.append(f"{name} is off by {error:.2g}")
        # This raises if the peer has left the card with a fault.
        torch.cuda.synchronize()
    return peers


def measure(case: Case, bench: Bench, without: Collection[str] = ()) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        problems, launches, error = _checked(bench, case)
    # Those of the compiler, such as for spills.
    notes = [_gist(text) for w in caught if (text := str(w.message).partition(" warning: ")[2])]
    warnings.simplefilter("ignore")
    names = [name for name in problems[0].peers if name not in without]
    peers = _working_peers(bench, problems, names, notes)
    if not peers:
        raise MismatchError("; ".join(["right, but no peer runs", *notes]))
    # The references are large, and the other cases need the room.
    del problems
    torch.cuda.empty_cache()

    bench.wait_for_turn()
    ours, our_calls = in_graph(launches)
    times = {}
    for name, calls in peers.items():
        bench.progress(PEER + name)
        theirs, their_calls = in_graph(calls)
        result = take_turns(ours, theirs, block_ms=0, rounds=ROUNDS, warm_up=WARM_UP)
        microseconds = 1000 * result.milliseconds
        times[name] = microseconds / our_calls, microseconds * result.ratio / their_calls
    best = min(times, key=lambda name: times[name][1] / times[name][0])
    return {
        "microseconds": times[best][0],
        "peer": best,
        "ratio": times[best][1] / times[best][0],
        "peers": {name: time for name, (_, time) in times.items()},
        "error": error,
        "notes": notes,
        "card": torch.cuda.get_device_name(),
    }
