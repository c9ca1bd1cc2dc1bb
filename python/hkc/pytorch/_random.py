"""Random numbers. They follow `torch.manual_seed`, but are not those that eager PyTorch draws."""

from collections.abc import Callable
from typing import Any

from ._lowering import Op, lowers, wide
from ._operands import Operand
from ._sizes import UnsupportedError
from ._source import Kernel

_FRACTION_BITS = {"bf16": 8, "f16": 11, "f32": 24}


def _draw(
    op: Op, result: Operand, formula: Callable[[Kernel, str], str], generator: Any = None
) -> None:
    """`formula` takes the seed, the stream and the index, as arguments in source."""
    if generator is not None:
        raise UnsupportedError("it has a generator of its own")
    flat = op.viewed(result.permute(result.order), [result.count])
    if flat.buffer is not result.buffer:
        raise UnsupportedError("its result has gaps")
    with op.kernel() as k:
        [i] = k.grid([], flat.shape)
        stream = len(op.program.calls)
        k.store(flat, [i], formula(k, f"{k.load(op.seed(), [])}, {stream}, {i}"))


def _word(k: Kernel, at: str) -> str:
    low, high = k.name("r"), k.name("r")
    k.line(f"let {low}, {high}, _, _ = philox({at})")
    return f"((u64({high}) << 32) | u64({low}))"


def _unit(k: Kernel, at: str, type_name: str) -> str:
    """Has no more bits than the type, so it never rounds up to 1."""
    if type_name == "f64":
        return f"f64({_word(k, at)} >> 11) * {2.0**-53!r}"
    bits = _FRACTION_BITS[type_name]
    return f"f32(random_bits({at}) >> {32 - bits}) * {2.0**-bits!r}"


@lowers("rand rand_like")
def _rand(op: Op, *_: Any, generator: Any = None, **__: Any) -> None:
    _draw(op, op.result, lambda k, at: _unit(k, at, op.result.type), generator)


@lowers("uniform")
def _uniform(op: Op, _: Any, low: Any = 0, high: Any = 1, generator: Any = None) -> None:
    own, number = op.result.type, wide(op.result.type)

    def formula(k: Kernel, at: str) -> str:
        first, last = k.number(low, number), k.number(high, number)
        x = k.let(f"{own}({first} + {_unit(k, at, number)} * ({last} - {first}))")
        return f"where({x} == {own}({last}), {first}, {x})"

    _draw(op, op.result, formula, generator)


@lowers("randn randn_like")
def _randn(op: Op, *_: Any, generator: Any = None, **__: Any) -> None:
    _normal(op, None, generator=generator)


@lowers("normal_functional prims::normal")
def _normal(op: Op, _: Any, mean: Any = 0, std: Any = 1, generator: Any = None, **__: Any) -> None:
    number = wide(op.result.type)

    def formula(k: Kernel, at: str) -> str:
        return f"normal({at}) * {k.number(std, number)} + {k.number(mean, number)}"

    _draw(op, op.result, formula, generator)


@lowers("randint.default randint.low")
def _integers(op: Op, *arguments: Any, **_: Any) -> None:
    low, high = (0, *arguments[:-1])[-2:]

    def formula(k: Kernel, at: str) -> str:
        return f"i64({_word(k, at)} % {k.number(high - low, 'u64')}) + {k.number(low, 'i64')}"

    _draw(op, op.result, formula)


@lowers("randint_like.default randint_like.low_dtype")
def _integers_like(op: Op, like: Operand, *bounds: Any, **_: Any) -> None:
    _integers(op, *bounds, like.shape)


@lowers("bernoulli.p")
def _bernoulli(op: Op, _: Any, p: Any = 0.5, generator: Any = None) -> None:
    _draw(op, op.result, lambda k, at: f"bernoulli({at}, {k.number(p, 'f64')})", generator)
