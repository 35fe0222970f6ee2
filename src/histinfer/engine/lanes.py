"""A number type for numba that holds one value for each of eight fits that run side by side.

Sparse models give a compiler no loop to vectorise, but all toys share one model. With `Lanes` a kernel
reads like the code for one toy, and each operation is one SIMD instruction for eight. Comparisons give a
`Mask`, and `where` takes the place of `if`. No lane ever sees another, so a toy's result does not depend
on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

Lanes: TypeAlias = Any  # WIDTH floats
Mask: TypeAlias = Any  # WIDTH booleans
LaneArray: TypeAlias = Any  # a[i] is a Lanes, and a[i, lane] one float

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_STORAGE = {"Lanes": _FLOATS, "Mask": _FLAGS, "LaneArray": _FLOATS.as_pointer()}


class VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a `Lanes`, a `Mask` or a `LaneArray`, told apart by name."""


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _STORAGE[numba_type.name])


_lanes, _mask, _array = map(VectorType, _STORAGE)


def _as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Repeat a plain number in every lane."""
    if isinstance(numba_type, VectorType):
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(ir.Constant(_FLOATS, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _define(function: Any, takes: list[Any], gives: Any, emit: Callable[..., Any]) -> None:
    """Teach numba `function` for vector arguments. A plain number may stand for any `Lanes` but the last."""

    def result(*given: Any) -> Any:
        fits = len(given) == len(takes) and all(
            got == want or (want == _lanes and isinstance(got, types.Number))
            for got, want in zip(given, takes, strict=True)
        )
        return gives if fits and any(isinstance(got, VectorType) for got in given) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda context: typers[len(takes) - 1])
    rest = [(), (VectorType,), (types.Number,)] if len(takes) == 2 else [(types.Any,) * (len(takes) - 1)]
    for others in rest:
        lower_builtin(function, VectorType, *others)(lower)
    if len(takes) == 2:
        lower_builtin(function, types.Number, VectorType)(lower)


def _call(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64"), values)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def where(mask: Mask, a: Lanes, b: Lanes) -> Lanes:
    """`a` in the lanes of `mask`, and `b` in the others. For kernels only."""


def sqrt(a: Lanes) -> Lanes:
    """The square root. For kernels only."""


for _name, _python in {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "truediv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _python), [_lanes, _lanes], _lanes, _arithmetic(_name))
for _symbol, _python in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items():
    _define(getattr(operator, _python), [_lanes, _lanes], _mask, _comparison(_symbol))
_define(max, [_lanes, _lanes], _lanes, _choice(">"))
_define(min, [_lanes, _lanes], _lanes, _choice("<"))
_define(abs, [_lanes], _lanes, lambda builder, a: _call(builder, "fabs", a))
_define(sqrt, [_lanes], _lanes, lambda builder, a: _call(builder, "sqrt", a))
_define(operator.neg, [_lanes], _lanes, lambda builder, a: builder.fneg(a))
_define(operator.and_, [_mask, _mask], _mask, lambda builder, a, b: builder.and_(a, b))
_define(operator.or_, [_mask, _mask], _mask, lambda builder, a, b: builder.or_(a, b))
_define(operator.invert, [_mask], _mask, lambda builder, a: builder.not_(a))
_define(where, [_mask, _lanes, _lanes], _lanes, lambda builder, mask, a, b: builder.select(mask, a, b))


def _address(context: Any, builder: Any, array: Any, index: Any, index_type: Any) -> Any:
    """Where `array[i]` or `array[i, lane]` lies."""
    if isinstance(index_type, types.Integer):
        return builder.gep(array, [context.cast(builder, index, index_type, types.intp)])
    row, lane = (
        context.cast(builder, builder.extract_value(index, k), index_type[k], types.intp) for k in (0, 1)
    )
    return builder.gep(builder.bitcast(builder.gep(array, [row]), ir.DoubleType().as_pointer()), [lane])


def _element(index: Any) -> Any:
    return _lanes if isinstance(index, types.Integer) else types.float64


type_callable(operator.getitem)(lambda context: lambda a, index: _element(index) if a == _array else None)
type_callable(operator.setitem)(lambda context: lambda a, index, value: types.none if a == _array else None)


@lower_builtin(operator.getitem, VectorType, types.Integer)  # type: ignore[untyped-decorator]
@lower_builtin(operator.getitem, VectorType, types.BaseTuple)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, values[0], values[1], signature.args[1]), align=8)


@lower_builtin(operator.setitem, VectorType, types.Integer, types.Any)  # type: ignore[untyped-decorator]
@lower_builtin(operator.setitem, VectorType, types.BaseTuple, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (array, index, value), (_, index_type, value_type) = values, signature.args
    if _element(index_type) == _lanes:
        value = _as_lanes(context, builder, value, value_type)
    else:
        value = context.cast(builder, value, value_type, types.float64)
    builder.store(value, _address(context, builder, array, index, index_type), align=8)
    return context.get_dummy_value()


def _splat(typing: Any, number: Any) -> Any:
    return _lanes(number), lambda context, builder, _, values: _as_lanes(context, builder, values[0], number)


def _lane_array(typing: Any, address: Any) -> Any:
    return _array(address), lambda _, builder, __, values: builder.inttoptr(values[0], _FLOATS.as_pointer())


def _lane_bits(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


def _shift_bits(typing: Any, a: Any, places: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shift = builder.shl if places.literal_value > 0 else builder.lshr
        by = ir.Constant(_BITS, [abs(places.literal_value)] * WIDTH)
        return builder.bitcast(shift(builder.bitcast(values[0], _BITS), by), _FLOATS)

    return _lanes(a, places), emit


def _or_bits(typing: Any, a: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = values[0], _as_lanes(context, builder, values[1], number)
        return builder.bitcast(builder.or_(*(builder.bitcast(value, _BITS) for value in both)), _FLOATS)

    return _lanes(a, number), emit


splat = intrinsic(_splat)  # one number in every lane
lane_array = intrinsic(_lane_array)  # the LaneArray that starts at an address
lane_bits = intrinsic(_lane_bits)  # a Mask as an integer, with lane 0 in the lowest bit
shift_bits = intrinsic(prefer_literal=True)(_shift_bits)  # the floats' bits, moved left (+) or right (−)
or_bits = intrinsic(_or_bits)  # the floats' bits, joined with those of a number
