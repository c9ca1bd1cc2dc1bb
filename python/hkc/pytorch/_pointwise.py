"""Ops that give each element by itself: arithmetic, conversions and fills."""

import functools
from typing import Any

import sympy
import torch

from ._lowering import Op, lowers, wide
from ._operands import Operand, type_of
from ._source import Kernel

# `a`, `b` and `c` are the operands, and `T` is the type that they are computed in.
_ARITHMETIC = {
    "abs prims::abs": "abs({a})",
    "neg prims::neg": "-{a}",
    "mul prims::mul": "{a} * {b}",
    "sign sgn prims::sign": "{T}({a} > 0) - {T}({a} < 0)",
    "relu": "where({a} < 0, {T}(0), {a})",
    "maximum clamp_min prims::maximum": "maximum({a}, {b})",
    "minimum clamp_max prims::minimum": "minimum({a}, {b})",
    "fmax prims::fmax": "max({a}, {b})",
    "fmin prims::fmin": "min({a}, {b})",
    "remainder prims::remainder": "{a} % {b}",
    "fmod prims::fmod": "fmod({a}, {b})",
    "floor_divide": "floor_divide({a}, {b})",
    "bitwise_and prims::bitwise_and": "{a} & {b}",
    "bitwise_or prims::bitwise_or": "{a} | {b}",
    "bitwise_xor prims::bitwise_xor": "{a} ^ {b}",
    "bitwise_left_shift __lshift__ prims::shift_left": "{a} << {b}",
    "bitwise_right_shift __rshift__ prims::shift_right_arithmetic": "{a} >> {b}",
    "reciprocal prims::reciprocal": "1 / {a}",
    "sigmoid": "sigmoid({a})",
    "atan2 prims::atan2": "atan2({a}, {b})",
    "hypot prims::hypot": "hypot({a}, {b})",
    "copysign": "copysign({a}, {b})",
    "logaddexp": "logaddexp({a}, {b})",
    "erfinv prims::erf_inv": "erfinv({a})",
}
_FUNCTIONS = (
    "acos acosh asin asinh atan atanh cos cosh digamma erf erfc exp exp2 expm1 lgamma log log10 "
    "log1p log2 rsqrt sin sinh sqrt tan tanh"
)
_TESTS = {
    "eq prims::eq": "{a} == {b}",
    "ne prims::ne": "{a} != {b}",
    "lt prims::lt": "{a} < {b}",
    "le prims::le": "{a} <= {b}",
    "gt prims::gt": "{a} > {b}",
    "ge prims::ge": "{a} >= {b}",
    "isnan": "{a} != {a}",
    "isinf": "isinf({a})",
    "prims::isfinite": "isfinite({a})",
    "signbit prims::signbit": "signbit({a})",
    "logical_not": "{a} == 0",
    "logical_and": "{a} != 0 and {b} != 0",
    "logical_or": "{a} != 0 or {b} != 0",
    "logical_xor": "({a} != 0) != ({b} != 0)",
}
_SMALL_POWERS: dict[float, str] = {
    0.5: "sqrt({a})",
    -0.5: "rsqrt({a})",
    -1: "1 / {a}",
    -2: "1 / ({a} * {a})",
    **{count: " * ".join(["{a}"] * count) for count in (1, 2, 3, 4)},
}


def _as(k: Kernel, element: Any, given: Any, type_name: str) -> str:
    """`element` is what `Op.map` makes of the argument `given`."""
    if not isinstance(given, Operand):
        return k.number(given, type_name)
    if given.is_float and type_name in ("i8", "u8", "i16"):
        return f"{type_name}(i64({element}))"
    return element if given.type == type_name else f"{type_name}({element})"


def compute(op: Op, template: str, *inputs: Any, common: str = "") -> None:
    """Numbers keep the precision of the arithmetic, unless all are first brought to `common`."""
    number = wide(common or op.result.type)

    def formula(k: Kernel, *elements: Any) -> str:
        texts = [_as(k, x, given, common or number) for x, given in zip(elements, inputs)]
        texts = [text if common in ("", number) else f"{number}({text})" for text in texts]
        names = [
            k.let(x) if template.count(f"{{{name}}}") > 1 else x for name, x in zip("abc", texts)
        ]
        return template.format(T=number, **dict(zip("abc", names)))

    op.map(op.result, formula, *inputs)


def _test(template: str, op: Op, *inputs: Any) -> None:
    fakes = [
        0 if isinstance(x, torch.SymInt) else 0.0 if isinstance(x, torch.SymFloat) else x
        for x in op.fakes
    ]
    compute(op, template, *inputs, common=type_of(torch.result_type(fakes[0], fakes[-1])))


def _arithmetic(template: str, op: Op, *inputs: Any) -> None:
    compute(op, template, *inputs)


def _rounding(name: str, op: Op, x: Operand) -> None:
    compute(op, f"{name}({{a}})" if x.is_float else "{a}", x)


for _names, _template in _ARITHMETIC.items():
    lowers(_names)(functools.partial(_arithmetic, _template))
for _names, _template in _TESTS.items():
    lowers(_names)(functools.partial(_test, _template))
for _name in _FUNCTIONS.split():
    lowers(f"{_name} prims::{_name}")(functools.partial(_arithmetic, f"{_name}({{a}})"))
for _name in ("ceil", "floor", "round", "trunc"):
    lowers(f"{_name}.default prims::{_name}")(functools.partial(_rounding, _name))


@lowers("round.decimals")
def _round_decimals(op: Op, x: Operand, decimals: int) -> None:
    template = "round({a} * {b}) / {b}" if decimals >= 0 else "round({a} / {b}) * {b}"
    compute(op, template, x, 10.0 ** abs(decimals))


@lowers("add prims::add sub prims::sub")
def _add(op: Op, a: Any, b: Any, alpha: Any = 1) -> None:
    sign = "+" if op.name == "add" else "-"
    if alpha == 1:
        compute(op, f"{{a}} {sign} {{b}}", a, b)
    else:
        compute(op, f"{{a}} {sign} {{c}} * {{b}}", a, b, alpha)


@lowers("div prims::div")
def _divide(op: Op, a: Any, b: Any, rounding_mode: str | None = None) -> None:
    if rounding_mode == "floor":
        template = "floor_divide({a}, {b})"
    elif rounding_mode == "trunc" or not op.result.is_float:
        template = "trunc_divide({a}, {b})"
    else:
        template = "{a} / {b}"
    compute(op, template, a, b)


@lowers("pow prims::pow")
def _power(op: Op, a: Any, b: Any) -> None:
    is_small = op.result.is_float and isinstance(b, int | float) and b in _SMALL_POWERS
    compute(op, _SMALL_POWERS[b] if is_small else "pow({a}, {b})", a, b)


@lowers("bitwise_not prims::bitwise_not")
def _invert(op: Op, x: Operand) -> None:
    compute(op, "{a} == 0" if x.type == "bool" else "~{a}", x)


@lowers("clamp")
def _clamp(op: Op, x: Operand, low: Any = None, high: Any = None) -> None:
    template = "{a}" if low is None else "maximum({a}, {b})"
    template = template if high is None else f"minimum({template}, {{c}})"
    compute(op, template, x, 0 if low is None else low, 0 if high is None else high)


@lowers("nextafter prims::nextafter")
def _next_after(op: Op, a: Operand, b: Operand) -> None:
    own = op.result.type
    bits = f"i{own[-2:]}"
    stepped = f"bitcast<{bits}>({own}({{a}})) + where(({{a}} < {{b}}) == ({{a}} > 0), 1, -1)"
    least = f"copysign(bitcast<{own}>({bits}(1)), {{b}})"
    moved = f"where({{a}} == 0, {least}, bitcast<{own}>({bits}({stepped})))"
    compute(
        op, f"where(isnan({{a}}) or isnan({{b}}), nan, where({{a}} == {{b}}, {{b}}, {moved}))", a, b
    )


@lowers("where.self prims::where")
def _where(op: Op, condition: Operand, a: Any, b: Any) -> None:
    def formula(k: Kernel, c: str, x: Any, y: Any) -> str:
        return f"where({c}, {_as(k, x, a, op.result.type)}, {_as(k, y, b, op.result.type)})"

    op.map(op.result, formula, condition, a, b)


@lowers(
    "clone _to_copy lift_fresh_copy prims::clone prims::convert_element_type prims::copy_strided"
)
def _convert(op: Op, x: Operand, *_: Any, **__: Any) -> None:
    op.map(op.result, lambda k, element: _as(k, element, x, op.result.type), x)


@lowers("copy.default fill.Tensor")
def _assign(op: Op, _: Operand, source: Operand, *__: Any) -> None:
    _convert(op, source)


@lowers("full full_like fill.Scalar prims::fill prims::full")
def _full(op: Op, _: Any, fill_value: Any, **__: Any) -> None:
    op.fill(op.result, fill_value)


@lowers("scalar_tensor prims::scalar_tensor")
def _scalar(op: Op, value: Any, **_: Any) -> None:
    op.fill(op.result, value)


@lowers(
    "_efficientzerotensor empty empty_like empty_strided empty_permuted new_empty_strided "
    "prims::empty_strided"
)
def _empty(op: Op, *_: Any, **__: Any) -> None:
    op.fill(op.result, 0)


@lowers("arange.start_step")
def _range(op: Op, start: Any, _: Any, step: Any = 1, **__: Any) -> None:
    number = "i64" if all(isinstance(x, int | sympy.Basic) for x in (start, step)) else "f64"
    with op.kernel() as k:
        [i] = k.axes(op.result.shape)
        value = i if step == 1 else f"{i} * {k.number(step, number)}"
        k.store(op.result, [i], value if start == 0 else f"{value} + {k.number(start, number)}")


@lowers("prims::iota")
def _iota(op: Op, length: Any, start: Any, step: Any, **_: Any) -> None:
    _range(op, start, length, step)
