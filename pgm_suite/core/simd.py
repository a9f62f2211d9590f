"""Vectors of float64 as values inside kernels, for loops that the compiler will not vectorise.

A vector's width is fixed at compile time by `lanes`, a tuple of that length: a tuple's length is
part of its type. LLVM maps any width onto the registers that the processor has. Vectors take
+, -, * and / with vectors and numbers. A matrix is a vector that holds its rows end to end, and
its `rows` and `columns` are such tuples too, of lengths that are powers of two.

Positions count elements from the start of a C-contiguous array of any shape. They are checked only
under NUMBA_BOUNDSCHECK=1, and then raise IndexError.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from pgm_suite.core.kernels import inlined

Lanes: TypeAlias = tuple[int, ...]
Vector: TypeAlias = Any

HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
"""Of the processor that Numba compiles for, which NUMBA_CPU_FEATURES can make another than this."""

_DOUBLE, _INT64, _INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest integer in a float's low bits.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inlined
def padded(count: int, width: int) -> int:
    """The count, rounded up to whole vectors. Python can call this too."""
    return -(-count // width) * width


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


register_model(VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_DOUBLE, kind.width))
)


class _Array(NamedTuple):
    """An array, as an instruction sees it while its code is emitted."""

    context: Any
    builder: Any
    kind: Any
    value: Any

    def field(self, name: str) -> Any:
        # `make_array` would copy the whole structure to the stack, for LLVM to undo.
        return self.context.data_model_manager[self.kind].get(self.builder, self.value, name)


def _instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable in kernels. `result` maps argument types to its type.

    An array arrives as an `_Array`. Where the result is a float or a vector and there is no array,
    numbers arrive converted to the result's type.
    """

    def define(emit: Callable[..., Any]) -> Any:
        # As an `intrinsic`, it would reload Numba's registries at each use.
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = emit

            def generic(self, kinds: Any, named: Any) -> Any:
                kinds = tuple(map(types.unliteral, kinds))
                return None if named else result(*kinds)(*kinds)

        @lower_builtin(emit, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds = signature.args
            if isinstance(kinds[0], types.Array):
                values = [
                    _Array(context, builder, kind, one) if isinstance(kind, types.Array) else one
                    for kind, one in zip(kinds, values, strict=True)
                ]
            elif signature.return_type not in (types.int64, types.boolean):
                values = _converted(context, builder, kinds, values, signature.return_type)
            return emit(builder, *values) or context.get_dummy_value()

        infer_global(emit, types.Function(Template))
        return emit

    return define


def _converted(context: Any, builder: Any, kinds: Any, values: Any, result: Any) -> list[Any]:
    like = context.get_value_type(result)
    return [
        _spread(builder, context.cast(builder, value, kind, types.float64), like)
        if isinstance(kind, types.Number)
        else value
        for kind, value in zip(kinds, values, strict=True)
    ]


def _widest(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), types.float64)


_elementwise = _instruction(_widest)
_new_vector = _instruction(lambda *kinds: VectorType(len(kinds[-1])))
_new_matrix = _instruction(lambda *kinds: VectorType(len(kinds[-2]) * len(kinds[-1])))
_statement = _instruction(lambda *kinds: types.none)
_reduction = _instruction(lambda vector: types.float64)


@_new_vector
def splat(builder: Any, value: Any, lanes: Any) -> Any:
    """splat(value, lanes): the value in every lane."""
    return value


@_new_matrix
def fill(builder: Any, value: Any, rows: Any, columns: Any) -> Any:
    """fill(value, rows, columns): a matrix with the value throughout."""
    return value


@_instruction(lambda array, at: array.dtype)
def element(builder: Any, array: _Array, at: Any) -> Any:
    """element(array, at): one number, without the cost of allowing for a negative index."""
    return builder.load(_address(builder, array, at, array.context.get_data_type(array.kind.dtype)))


@_new_vector
def load(builder: Any, array: _Array, at: Any, lanes: Any) -> Any:
    """load(array, at, lanes)"""
    like = ir.VectorType(_DOUBLE, lanes.type.count)
    return builder.load(_address(builder, array, at, like), align=8)


@_new_vector
def load_first(builder: Any, array: _Array, at: Any, count: Any, filler: Any, lanes: Any) -> Any:
    """load_first(array, at, count, filler, lanes): reads at most `count` numbers."""
    like = ir.VectorType(_DOUBLE, lanes.type.count)
    arguments = [_address(builder, array, at, like, count), _INT32(8), _mask(builder, count, like)]
    return _call(builder, "masked.load", like, [*arguments, _spread(builder, filler, like)], ".p0")


@_new_vector
def load_integers(builder: Any, array: _Array, at: Any, lanes: Any) -> Any:
    """load_integers(array, at, lanes): from an array of int32."""
    integers = ir.VectorType(_INT32, lanes.type.count)
    vector = builder.load(_address(builder, array, at, integers), align=4)
    return builder.sitofp(vector, ir.VectorType(_DOUBLE, integers.count))


@_statement
def store_integers(builder: Any, array: _Array, at: Any, vector: Any) -> None:
    """store_integers(array, at, vector): into an array of int32."""
    integers = ir.VectorType(_INT32, vector.type.count)
    builder.store(builder.fptosi(vector, integers), _address(builder, array, at, integers), align=4)


@_new_matrix
def load_matrix(builder: Any, array: _Array, at: Any, rows: Any, columns: Any) -> Any:
    """load_matrix(array, at, rows, columns)"""
    like = ir.VectorType(_DOUBLE, rows.type.count * columns.type.count)
    return builder.load(_address(builder, array, at, like), align=8)


@_new_matrix
def load_spread(builder: Any, array: _Array, at: Any, rows: Any, columns: Any) -> Any:
    """load_spread(array, at, rows, columns): a matrix with one number throughout each row.

    An array of three dimensions already has a number for each column, and `at` counts its rows.
    """
    if columns.type.count == 1 or array.kind.ndim == 3:
        like = ir.VectorType(_DOUBLE, rows.type.count * columns.type.count)
        first = builder.mul(at, at.type(columns.type.count))
        return builder.load(_address(builder, array, first, like), align=8)
    places = [builder.add(at, at.type(row)) for row in range(rows.type.count)]
    numbers = [builder.load(_address(builder, array, place, _DOUBLE)) for place in places]
    return _joined(builder, [_spread(builder, one, _vector_like(columns)) for one in numbers])


@_new_matrix
def load_columns(
    builder: Any,
    array: _Array,
    index: _Array,
    first: Any,
    stride: Any,
    at: Any,
    rows: Any,
    columns: Any,
) -> Any:
    """load_columns(array, index, first, stride, at, rows, columns), for an index of int32.

    Column c is read from index[first + c] * stride + at on.
    """
    parts = []
    for column in range(columns.type.count):
        number = builder.load(_address(builder, index, builder.add(first, _INT64(column)), _INT32))
        start = builder.mul(builder.sext(number, _INT64), stride)
        address = _address(builder, array, builder.add(start, at), _vector_like(rows))
        parts.append(builder.load(address, align=8))
    return _transposed(builder, _joined(builder, parts), len(parts))


@_instruction(lambda vector, rows: VectorType(vector.width * len(rows)))
def repeated(builder: Any, vector: Any, rows: Any) -> Any:
    """repeated(vector, rows): a matrix with the vector in each row."""
    return _pick(builder, vector, [*range(vector.type.count)] * rows.type.count)


@_new_vector
def widened(builder: Any, vector: Any, lanes: Any) -> Any:
    """widened(vector, lanes): the vector, repeated until it fills the lanes."""
    return _pick(builder, vector, [lane % vector.type.count for lane in range(lanes.type.count)])


@_new_vector
def column_maxima(builder: Any, matrix: Any, columns: Any) -> Any:
    """column_maxima(matrix, columns)"""
    return _fold(builder, matrix, partial(_maximum, builder), columns.type.count)


@_instruction(lambda matrix, columns: matrix if len(columns) == 1 else VectorType(len(columns)))
def running_maxima(builder: Any, matrix: Any, columns: Any) -> Any:
    """running_maxima(matrix, columns): as far toward `column_maxima` as needs no shuffle."""
    count = columns.type.count
    return matrix if count == 1 else _fold(builder, matrix, partial(_maximum, builder), count)


@_new_vector
def column_totals(builder: Any, matrix: Any, columns: Any) -> Any:
    """column_totals(matrix, columns)"""
    return _fold(builder, matrix, builder.fadd, columns.type.count)


@_instruction(lambda matrix, row, columns: VectorType(len(columns)))
def row_of(builder: Any, matrix: Any, row: Any, columns: Any) -> Any:
    """row_of(matrix, row, columns): free in a short loop over the rows, which is unrolled."""
    width, number = columns.type.count, builder.extract_element(row, _INT32(0))
    chosen = _pick(builder, matrix, range(width))
    for other in range(1, matrix.type.count // width):
        part = _pick(builder, matrix, range(other * width, (other + 1) * width))
        chosen = builder.select(builder.fcmp_ordered("==", number, _DOUBLE(other)), part, chosen)
    return chosen


@_new_vector
def row_totals(builder: Any, matrix: Any, rows: Any) -> Any:
    """row_totals(matrix, rows)"""
    while (width := matrix.type.count // rows.type.count) > 1:
        left = [at for at in range(matrix.type.count) if at % width < width // 2]
        right = [at + width // 2 for at in left]
        matrix = builder.fadd(_pick(builder, matrix, left), _pick(builder, matrix, right))
    return matrix


@_statement
def store(builder: Any, array: _Array, at: Any, vector: Any) -> None:
    """store(array, at, vector or number)"""
    builder.store(vector, _address(builder, array, at, vector.type), align=8)


@_new_vector
def load_single(builder: Any, array: _Array, at: Any, lanes: Any) -> Any:
    """load_single(array, at, lanes): from an array of float32."""
    singles = ir.VectorType(ir.FloatType(), lanes.type.count)
    vector = builder.load(_address(builder, array, at, singles), align=4)
    return builder.fpext(vector, ir.VectorType(_DOUBLE, singles.count))


@_statement
def store_single(builder: Any, array: _Array, at: Any, vector: Any) -> None:
    """store_single(array, at, vector): into an array of float32."""
    singles = ir.VectorType(ir.FloatType(), vector.type.count)
    builder.store(builder.fptrunc(vector, singles), _address(builder, array, at, singles), align=4)


@_statement
def store_first(builder: Any, array: _Array, at: Any, count: Any, vector: Any) -> None:
    """store_first(array, at, count, vector): writes at most `count` numbers."""
    address = _address(builder, array, at, vector.type, count)
    _store_masked(builder, vector, address, _mask(builder, count, vector.type))


@_statement
def store_columns(
    builder: Any,
    array: _Array,
    index: _Array,
    row: Any,
    at: Any,
    bits: Any,
    matrix: Any,
    columns: Any,
) -> None:
    """store_columns(array, index, row, at, bits, matrix, columns), for an index of int64.

    If bit c is set, column c goes to array[index[c] + row, at:], as far as there is room. It
    expects the rows to be written from the last to the first, and starts loading the next ones.
    """
    count, stride = columns.type.count, builder.extract_value(array.field("shape"), 1)
    height, room = matrix.type.count // count, builder.sub(stride, at)
    transposed, like = _transposed(builder, matrix, height), ir.VectorType(_DOUBLE, height)
    mask, ahead = _mask(builder, room, like), builder.sub(_INT64(-16), builder.add(stride, stride))
    first = builder.add(builder.mul(row, stride), at)
    for column in range(count):
        is_set = builder.trunc(builder.lshr(bits, bits.type(column)), ir.IntType(1))
        with builder.if_then(is_set, likely=True):
            number = builder.load(_address(builder, index, _INT64(column), _INT64))
            place = builder.add(builder.mul(number, stride), first)
            part = _pick(builder, transposed, range(column * height, (column + 1) * height))
            _store_masked(builder, part, _address(builder, array, place, like, room), mask)
            _prefetch(builder, array, builder.add(place, ahead))


@_statement
def prefetch(builder: Any, array: _Array, at: Any) -> None:
    """prefetch(array, at): start loading a cache line. Any position is safe."""
    _prefetch(builder, array, at)


@_elementwise
def fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """fma(left, right, addend): left * right + addend, in one instruction where there is one."""
    return _fma(builder, left, right, addend)


@_elementwise
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """maximum(left, right)"""
    return _maximum(builder, left, right)


@_elementwise
def minimum(builder: Any, left: Any, right: Any) -> Any:
    """minimum(left, right)"""
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_elementwise
def where_above(builder: Any, values: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """where_above(values, limit, then, otherwise)"""
    return builder.select(builder.fcmp_ordered(">", values, limit), then, otherwise)


@_elementwise
def shifted_down(builder: Any, low: Any, high: Any) -> Any:
    """shifted_down(low, high): all but the first lane of `low`, then the first of `high`."""
    width = low.type.count
    lanes = ir.Constant(ir.VectorType(_INT32, width), list(range(1, width + 1)))
    return builder.shuffle_vector(low, high, lanes)


@_elementwise
def shifted_up(builder: Any, low: Any, high: Any) -> Any:
    """shifted_up(low, high): the last lane of `low`, then all but the last of `high`."""
    width = low.type.count
    lanes = ir.Constant(ir.VectorType(_INT32, width), list(range(width - 1, 2 * width - 1)))
    return builder.shuffle_vector(low, high, lanes)


@_elementwise
def where_bit(builder: Any, bits: Any, then: Any, otherwise: Any, columns: Any) -> Any:
    """where_bit(bits, then, otherwise, columns): bit c of an integer chooses for column c."""
    count = columns.type.count
    number = builder.fptosi(builder.extract_element(bits, _INT32(0)), _INT64)  # Optimised away.
    flags = ir.VectorType(ir.IntType(1), count)
    mask = builder.bitcast(builder.trunc(number, ir.IntType(count)), flags)
    mask = _pick(builder, mask, [at % count for at in range(then.type.count)])
    return builder.select(mask, then, otherwise)


@_elementwise
def zero_below(builder: Any, values: Any, limit: Any) -> Any:
    """zero_below(values, limit)"""
    return builder.select(builder.fcmp_ordered(">=", values, limit), values, _like(values, 0.0))


@_reduction
def largest(builder: Any, vector: Any) -> Any:
    """largest(vector)"""
    return builder.extract_element(_fold(builder, vector, partial(_maximum, builder)), _INT32(0))


@_reduction
def total(builder: Any, vector: Any) -> Any:
    """total(vector)"""
    return builder.extract_element(_fold(builder, vector, builder.fadd), _INT32(0))


@_instruction(lambda vector, limit: types.boolean)
def any_above(builder: Any, vector: Any, limit: Any) -> Any:
    """any_above(vector, limit)"""
    bits = _matches(builder, ">", vector, limit)
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@_elementwise
def exp(builder: Any, x: Any) -> Any:
    """exp(x) for x up to 709, to about an ulp; 0 for NaN and below -708.

    Unlike `math.exp` of a number, this lets the loop around it be vectorised.
    """
    # x = n ln 2 + rest, so exp(x) = 2^n exp(rest), and the series in the small rest is short.
    in_range = builder.fcmp_ordered(">=", x, _like(x, -708.0))
    x = builder.select(in_range, x, _like(x, 0.0))  # Even unused subnormal results are slow.
    rounded = _fma(builder, x, _like(x, 1 / math.log(2)), _like(x, _ROUNDER))
    n = builder.fsub(rounded, _like(x, _ROUNDER))
    rest = _fma(builder, n, _like(x, -_LN2_LOW), _fma(builder, n, _like(x, -_LN2_HIGH), x))
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(13)])
    bits = _bits(builder, rounded)
    power_of_two = builder.shl(builder.add(bits, _like(bits, 1023)), _like(bits, 52))
    value = builder.fmul(series, builder.bitcast(power_of_two, x.type))
    return builder.select(in_range, value, _like(x, 0.0))


@_elementwise
def log(builder: Any, x: Any) -> Any:
    """log(x) for finite x, to a few ulps; -inf below 1e-307. It vectorises as `exp` does."""
    # x = 2^n m with m near 1, and log m = 2 artanh((m - 1) / (m + 1)).
    bits = _bits(builder, x)
    n = builder.ashr(builder.sub(bits, _like(bits, _SQRT_HALF_BITS)), _like(bits, 52))
    m = builder.bitcast(builder.sub(bits, builder.shl(n, _like(n, 52))), x.type)
    ratio = builder.fdiv(builder.fsub(m, _like(x, 1.0)), builder.fadd(m, _like(x, 1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / odd for odd in range(1, 21, 2)])
    scale = builder.fmul(builder.sitofp(n, x.type), _like(x, math.log(2)))
    value = _fma(builder, ratio, series, scale)
    is_normal = builder.fcmp_ordered(">=", x, _like(x, 1e-307))
    return builder.select(is_normal, value, _like(x, -math.inf))


def _define_operator(python_operator: Any, instruction: str) -> None:
    # An overload would run the whole compiler for each use.
    @type_callable(python_operator)  # type: ignore[untyped-decorator]
    def result(context: Any) -> Any:
        return lambda left, right: next(
            (kind for kind in (left, right) if isinstance(kind, VectorType)), None
        )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _converted(context, builder, signature.args, values, signature.return_type)
        return getattr(builder, instruction)(*operands)

    for kinds in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(python_operator, *kinds)(generate)


for _operator, _name in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _define_operator(getattr(operator, _operator), _name)
    _define_operator(getattr(operator, f"i{_operator}"), _name)


def _like(value: Any, number: float) -> Any:
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.Constant(value.type, [number] * value.type.count if is_vector else number)


def _bits(builder: Any, x: Any) -> Any:
    is_vector = isinstance(x.type, ir.VectorType)
    return builder.bitcast(x, ir.VectorType(_INT64, x.type.count) if is_vector else _INT64)


def _spread(builder: Any, number: Any, like: Any) -> Any:
    if not isinstance(like, ir.VectorType):
        return number
    seed = builder.insert_element(ir.Constant(like, ir.Undefined), number, _INT32(0))
    return _pick(builder, seed, [0] * like.count)


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    chosen = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, chosen)


def _vector_like(lanes: Any) -> Any:
    return ir.VectorType(_DOUBLE, lanes.type.count)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        width = 2 * parts[0].type.count
        both = ir.Constant(ir.VectorType(_INT32, width), list(range(width)))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [builder.shuffle_vector(left, right, both) for left, right in pairs]
    return parts[0]


def _transposed(builder: Any, matrix: Any, rows: int) -> Any:
    width = matrix.type.count // rows
    return _pick(builder, matrix, [row * width + at for at in range(width) for row in range(rows)])


def _address(builder: Any, array: _Array, at: Any, like: Any, count: Any = None) -> Any:
    """Where to read or write a value of type `like`, or only its first `count` lanes."""
    if array.context.enable_boundscheck:
        _check_access(builder, array, at, like, count)
    return builder.bitcast(builder.gep(array.field("data"), [at]), like.as_pointer())


def _check_access(builder: Any, array: _Array, at: Any, like: Any, count: Any) -> None:
    item, width = (like.element, like.count) if isinstance(like, ir.VectorType) else (like, 1)
    if array.kind.layout != "C" or item != array.context.get_data_type(array.kind.dtype):
        raise TypeError(f"{array.kind} is not a C-contiguous array of {item}")
    reach = _INT64(width)
    if count is not None:
        reach = builder.select(builder.icmp_signed("<", count, reach), count, reach)
    first = builder.sext(at, _INT64)
    outside = builder.or_(
        builder.icmp_signed("<", first, _INT64(0)),
        builder.icmp_signed(">", first, builder.sub(array.field("nitems"), reach)),
    )
    touches_any = builder.icmp_signed(">", reach, _INT64(0))
    with cgutils.if_unlikely(builder, builder.and_(touches_any, outside)):
        message = f"an access of up to {width} numbers lies outside its {array.kind}"
        array.context.call_conv.return_user_exc(builder, IndexError, (message,))


def _prefetch(builder: Any, array: _Array, at: Any) -> None:
    address = builder.bitcast(builder.gep(array.field("data"), [at]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])


def _store_masked(builder: Any, vector: Any, address: Any, mask: Any) -> None:
    arguments = [vector, address, _INT32(8), mask]
    _call(builder, "masked.store", vector.type, arguments, ".p0", ir.VoidType())


def _matches(builder: Any, comparison: str, vector: Any, number: Any) -> Any:
    matches = builder.fcmp_ordered(comparison, vector, _spread(builder, number, vector.type))
    return builder.bitcast(matches, ir.IntType(vector.type.count))


def _mask(builder: Any, count: Any, like: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT64, like.count), list(range(like.count)))
    return builder.icmp_signed("<", numbers, _spread(builder, count, numbers.type))


def _call(
    builder: Any, name: str, like: Any, arguments: list[Any], suffix: str = "", result: Any = None
) -> Any:
    shape = f"v{like.count}f64" if isinstance(like, ir.VectorType) else "f64"
    kind = ir.FunctionType(result or like, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{shape}{suffix}")
    return builder.call(function, arguments)


def _fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return _call(builder, "fmuladd", left.type, [left, right, addend])


def _maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(builder: Any, vector: Any, join: Callable[[Any, Any], Any], down_to: int = 1) -> Any:
    while (width := vector.type.count) > down_to:
        size = width // (3 if width // down_to % 3 == 0 else 2)
        vector = reduce(
            join, [_pick(builder, vector, range(at, at + size)) for at in range(0, width, size)]
        )
    return vector


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Horner's rule on the even and odd terms apart, which halves the wait for each result."""
    square = builder.fmul(x, x)
    halves = []
    for terms in (coefficients[1::2], coefficients[2::2]):
        value = _like(x, terms[-1])
        for term in reversed(terms[:-1]):
            value = _fma(builder, value, square, _like(x, term))
        halves.append(value)
    return _fma(builder, _fma(builder, halves[1], x, halves[0]), x, _like(x, coefficients[0]))
