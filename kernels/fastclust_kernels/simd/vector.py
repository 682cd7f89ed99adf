"""Vector registers as Numba values.

A *strip* is ``TILE`` float32 values, one for each row of a tile, held in a few registers of
the host's width. A *quad* is four float64 values from one row. Sums of quads are taken in the same
order on every machine, so exact distances do not depend on the processor.

Offsets count elements of a C-contiguous array of any rank.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fastclust_kernels.runtime.levels import ARM, FEATURES, MACHINE

_HOST_LANES = 16 if "avx512f" in FEATURES else 8 if "avx" in FEATURES else 4
FAST_PAIRS = ("avx512vnni" if _HOST_LANES == 16 else "avx2") in FEATURES
"""Whether 16-bit products are faster than float32 ones."""

LANES = int(os.environ.get("FASTCLUST_LANES") or _HOST_LANES)
if LANES not in (4, 8, 16):
    raise ValueError(f"FASTCLUST_LANES must be 4, 8 or 16, got {LANES}.")
# Four centres' accumulators, the rows and one broadcast must fit in the registers.
HAS_32_REGISTERS = LANES == 16 or MACHINE == ARM
TILE = LANES * (4 if HAS_32_REGISTERS else 3)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Vector(types.Type):
    """``parts`` registers of ``lanes`` floats."""

    def __init__(self, element: Any, lanes: int, parts: int) -> None:
        self.element, self.lanes, self.parts = element, lanes, parts
        scalar = ir.FloatType() if element == types.float32 else ir.DoubleType()
        self.register = ir.VectorType(scalar, lanes)
        super().__init__(f"Vector({element}x{lanes}x{parts})")

    def join(self, builder: Any, registers: list[Any]) -> Any:
        return cgutils.pack_array(builder, registers)

    def split(self, builder: Any, value: Any) -> list[Any]:
        return [builder.extract_value(value, part) for part in range(self.parts)]


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, vector.parts))  # type: ignore[no-untyped-call]


_STRIP = Vector(types.float32, LANES, TILE // LANES)
_REGISTER = Vector(types.float32, LANES, 1)
_QUAD = Vector(types.float64, 4, 1)
_FOUR_QUADS = Vector(types.float64, 8, 2) if LANES == 16 else Vector(types.float64, 4, 4)


def _index(value: int) -> Any:
    return ir.Constant(ir.IntType(64), value)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    """Point at ``lanes`` elements. Honours ``NUMBA_BOUNDSCHECK``, like ordinary indexing."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, _index(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return _offset(builder, fields.data, offset, context.get_data_type(kind.dtype))


def _offset(builder: Any, pointer: Any, offset: Any, element: Any) -> Any:
    return builder.gep(pointer, [offset], source_etype=element)


def _write(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.bitcast(pointer, ir.PointerType(value.type)), align=1)


def _read(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    element = context.get_data_type(kind.dtype)
    pointer = _address(context, builder, kind, array, offset, lanes)
    return builder.load(pointer, align=1, typ=ir.VectorType(element, lanes))


def _element(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    pointer = _address(context, builder, kind, array, offset, 1)
    return builder.load(pointer, typ=context.get_data_type(kind.dtype))


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(a, b, mask)


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(blank, scalar, ir.Constant(ir.IntType(32), 0))
    return _shuffle(builder, first, blank, [0] * lanes)


def _loader(vector: Vector) -> Callable[..., Any]:
    def load(typer: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            registers = []
            for part in range(vector.parts):
                at = builder.add(args[1], _index(part * vector.lanes))
                value = _read(context, builder, array, args[0], at, vector.lanes)
                if array.dtype != vector.element:
                    convert = builder.sitofp if array.dtype == types.int32 else builder.fpext
                    value = convert(value, vector.register)
                registers.append(value)
            return vector.join(builder, registers)

        return vector(array, types.int64), emit

    return intrinsic(load)


def _splatter(vector: Vector) -> Callable[..., Any]:
    def splat(typer: Any, scalar: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return vector.join(builder, [_broadcast(builder, args[0], vector.lanes)] * vector.parts)

        return vector(vector.element), emit

    return intrinsic(splat)


load, splat = _loader(_STRIP), _splatter(_STRIP)
load1, splat1 = _loader(_REGISTER), _splatter(_REGISTER)
load4, splat4 = _loader(_QUAD), _splatter(_QUAD)
load16, splat16 = _loader(_FOUR_QUADS), _splatter(_FOUR_QUADS)


@intrinsic
def widen(typer: Any, array: Any, offset: Any) -> Any:
    """Read one element as float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _element(context, builder, array, args[0], args[1])
        return context.cast(builder, value, array.dtype, types.float64)

    return types.float64(array, types.int64), emit


@intrinsic
def spread(typer: Any, array: Any, offset: Any) -> Any:
    """A strip of copies of one float32 element, bit for bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _broadcast(builder, _element(context, builder, array, args[0], args[1]), LANES)
        return _STRIP.join(builder, [value] * _STRIP.parts)

    return _STRIP(array, types.int64), emit


@intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for part, value in enumerate(vector.split(builder, args[2])):
            at = builder.add(args[1], _index(part * vector.lanes))
            _write(builder, value, _address(context, builder, array, args[0], at, vector.lanes))

    return types.void(array, types.int64, vector), emit


def _lanewise(operation: Callable[..., Any], *operands: Any) -> Any:
    vector = operands[0]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = zip(*(vector.split(builder, arg) for arg in args), strict=True)
        return vector.join(builder, [operation(builder, *part) for part in parts])

    return vector(*operands), emit


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(args))
        callee = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
        return builder.call(callee, args)

    return call


def _binary(operation: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(lambda typer, a, b: _lanewise(operation, a, b))


def _where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, a, b, a, b)


add = _binary(ir.IRBuilder.fadd)
subtract = _binary(ir.IRBuilder.fsub)
multiply = _binary(ir.IRBuilder.fmul)
# Both give their second operand when either is NaN, as one x86 instruction does.
minimum = _binary(_minimum)
maximum = _binary(lambda builder, a, b: _where_less(builder, b, a, a, b))
# The same, for a second operand that is never NaN. That is one instruction on Arm too.
lesser = _binary(_llvm("minnum")) if MACHINE == ARM else minimum
greater = _binary(_llvm("maxnum")) if MACHINE == ARM else maximum
divide = _binary(ir.IRBuilder.fdiv)
root = intrinsic(lambda typer, a: _lanewise(_llvm("sqrt"), a))
multiply_add = intrinsic(lambda typer, a, b, c: _lanewise(_llvm("fmuladd"), a, b, c))
where_less = intrinsic(lambda typer, a, b, x, y: _lanewise(_where_less, a, b, x, y))


def _as_integers(builder: Any, register: Any, bits: int = 32) -> Any:
    return builder.bitcast(register, ir.VectorType(ir.IntType(bits), LANES * 32 // bits))


def _pair_up(builder: Any, low: Any, high: Any) -> Any:
    low, high = _as_integers(builder, low), _as_integers(builder, high)
    low = builder.and_(low, ir.Constant(low.type, [0xFFFF] * LANES))
    high = builder.shl(high, ir.Constant(low.type, [16] * LANES))
    return builder.bitcast(builder.or_(low, high), _STRIP.register)


def _pair_dot(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    a, b = _as_integers(builder, a, 16), _as_integers(builder, b, 16)
    sums = _as_integers(builder, sums)
    if FAST_PAIRS and LANES <= _HOST_LANES:
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[LANES]
        kind = ir.FunctionType(sums.type, [a.type, b.type])
        callee = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
        sums = builder.add(sums, builder.call(callee, [a, b]))
    else:
        for half in range(2):
            order = list(range(half, 2 * LANES, 2))
            x, y = (builder.sext(_shuffle(builder, v, v, order), sums.type) for v in (a, b))
            sums = builder.add(sums, builder.mul(x, y))
    return builder.bitcast(sums, _STRIP.register)


def _from_integers(builder: Any, register: Any) -> Any:
    return builder.sitofp(_as_integers(builder, register), _STRIP.register)


ROUNDED_LENGTH = 32000.0
"""In a vector of this length each coordinate fits 16 bits, and a product of two vectors 31."""
ROUNDER = 1.5 * 2.0**23
"""Adding this leaves the nearest integer in a float32's low bits."""
# These three treat a strip's lanes as 32-bit integers, or as pairs of 16-bit ones.
pair_up = _binary(_pair_up)
pair_dot = intrinsic(lambda typer, a, b, sums: _lanewise(_pair_dot, a, b, sums))
from_integers = intrinsic(lambda typer, a: _lanewise(_from_integers, a))


def _reduction(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Combine all lanes, in a fixed order."""

    def reduce(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            width = 4 if vector.element == types.float64 else vector.lanes
            value, *rest = (
                _shuffle(builder, register, register, list(range(start, start + width)))
                for register in vector.split(builder, args[0])
                for start in range(0, vector.lanes, width)
            )
            for register in rest:
                value = operation(builder, value, register)
            while (half := value.type.count // 2) >= 1:
                low = _shuffle(builder, value, value, list(range(half)))
                high = _shuffle(builder, value, value, list(range(half, 2 * half)))
                value = operation(builder, low, high)
            return builder.extract_element(value, ir.Constant(ir.IntType(32), 0))

        return vector.element(vector), emit

    return intrinsic(reduce)


total, smallest = _reduction(ir.IRBuilder.fadd), _reduction(_minimum)


@intrinsic
def totals(typer: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four registers' lanes, as a quad."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def fold(x: Any, y: Any, *patterns: tuple[int, ...]) -> Any:
            orders = (
                [g + p % 4 + p // 4 * LANES for g in range(0, LANES, 4) for p in pattern]
                for pattern in patterns
            )
            return builder.fadd(*(_shuffle(builder, x, y, order) for order in orders))

        w, x, y, z = (_REGISTER.split(builder, arg)[0] for arg in args)
        first, second = (fold(*pair, (0, 4, 1, 5), (2, 6, 3, 7)) for pair in ((w, x), (y, z)))
        value = fold(first, second, (0, 1, 4, 5), (2, 3, 6, 7))
        while (half := value.type.count // 2) >= 4:
            halves = (list(range(start, start + half)) for start in (0, half))
            value = builder.fadd(*(_shuffle(builder, value, value, order) for order in halves))
        return _QUAD.join(builder, [builder.fpext(value, ir.VectorType(ir.DoubleType(), 4))])

    return _QUAD(a, b, c, d), emit


@intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = _offset(builder, data, args[1], context.get_data_type(array.dtype))
        pointer, word = builder.bitcast(pointer, cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        callee = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(callee, [pointer, word(0), word(3), word(1)])

    return types.void(array, types.int64), emit


@intrinsic
def append_unless_less(typer: Any, rows: Any, count: Any, first: Any, a: Any, b: Any) -> Any:
    """Append ``first + lane`` to ``rows[:count]`` for each lane of a quad where not ``a < b``.

    Returns the new count. There is no branch, and four entries are written regardless.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lists = [[lane for lane in range(4) if mask >> lane & 1] for mask in range(16)]
        four = ir.VectorType(ir.IntType(64), 4)
        entries = [ir.Constant(four, (lanes + [0] * 4)[:4]) for lanes in lists]
        table = context.insert_unique_const(
            builder.module, "lanes_of_mask", ir.Constant(ir.ArrayType(four, 16), entries)
        )
        (left,), (right,) = _QUAD.split(builder, args[3]), _QUAD.split(builder, args[4])
        mask = builder.bitcast(builder.fcmp_unordered(">=", left, right), ir.IntType(4))
        mask = builder.zext(mask, ir.IntType(64))
        lanes = builder.load(_offset(builder, table, mask, four), align=8, typ=four)
        target = _address(context, builder, rows, args[0], args[1], 4)
        _write(builder, builder.add(lanes, _broadcast(builder, args[2], 4)), target)
        return builder.add(args[1], builder.ctpop(mask))

    return types.int64(rows, types.int64, types.int64, a, b), emit


@intrinsic
def lanes_up_to(typer: Any, strip: Any, limits: Any) -> Any:
    """A uint64 with a bit set for each lane of a strip that is not above its limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _index(0)
        for part, pair in enumerate(zip(*(_STRIP.split(builder, a) for a in args), strict=True)):
            mask = builder.bitcast(builder.fcmp_unordered("<=", *pair), ir.IntType(LANES))
            mask = builder.shl(builder.zext(mask, bits.type), _index(part * LANES))
            bits = builder.or_(bits, mask)
        return bits

    return types.uint64(strip, limits), emit


@intrinsic
def first_lane(typer: Any, lanes: Any) -> Any:
    """The number of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 1))

    return types.int64(types.uint64), emit


@intrinsic
def look_up(typer: Any, table: Any, keys: Any, first: Any) -> Any:
    """The four columns of a float64 table, as quads, at the rows ``keys[first:first + 4]``."""
    result = types.UniTuple(_QUAD, 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pieces = []
        for lane in range(4):
            key = _element(context, builder, keys, args[1], builder.add(args[2], _index(lane)))
            at = builder.mul(builder.zext(key, ir.IntType(64)), _index(4))
            pieces.append(_read(context, builder, table, args[0], at, 4))
        columns = [_QUAD.join(builder, [column]) for column in _transposed(builder, pieces)]
        return context.make_tuple(builder, result, columns)

    return result(table, keys, types.int64), emit


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Turn registers of four values into four registers, each with a value from every row."""
    lanes = len(rows)
    # Stack every fourth row in one register; the rest stays within 128-bit groups, as is cheap.
    stacks = []
    for first in range(4):
        pieces = rows[first::4]
        while len(pieces) > 1:
            both = list(range(2 * pieces[0].type.count))
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [_shuffle(builder, a, b, both) for a, b in pairs]
        stacks.append(pieces[0])

    def mix(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        order = [g + p % 4 + p // 4 * lanes for g in range(0, lanes, 4) for p in pattern]
        return _shuffle(builder, a, b, order)

    columns = []
    for pattern in ((0, 4, 1, 5), (2, 6, 3, 7)):
        top, bottom = mix(stacks[0], stacks[1], pattern), mix(stacks[2], stacks[3], pattern)
        columns += [mix(top, bottom, (0, 1, 4, 5)), mix(top, bottom, (2, 3, 6, 7))]
    return columns


@intrinsic
def transpose(
    typer: Any,
    X: Any,
    rows: Any,
    first: Any,
    column: Any,
    shift: Any,
    scale: Any,
    out: Any,
    at: Any,
) -> Any:
    """Write ``(X - shift) * scale`` for ``LANES`` rows and four columns, as float32.

    The rows are ``rows[first:first + LANES]``. Column ``column + c`` goes to ``at + c * TILE``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        read = functools.partial(_read, context, builder)
        width = builder.extract_value(context.make_array(X)(context, builder, args[0]).shape, 1)
        origin, factor = read(shift, args[4], args[3], 4), _broadcast(builder, args[5], 4)
        pieces = []
        for lane in range(LANES):
            row = _element(context, builder, rows, args[1], builder.add(args[2], _index(lane)))
            piece = read(X, args[0], builder.add(builder.mul(row, width), args[3]), 4)
            if X.dtype == types.float64:  # narrow only once the offset is gone
                piece = builder.fmul(builder.fsub(piece, origin), factor)
                piece = builder.fptrunc(piece, ir.VectorType(ir.FloatType(), 4))
            pieces.append(piece)
        for c, value in enumerate(_transposed(builder, pieces)):
            if X.dtype == types.float32:
                value = builder.fsub(value, _shuffle(builder, origin, origin, [c] * LANES))
                value = builder.fmul(value, _broadcast(builder, args[5], LANES))
            offset = builder.add(args[7], _index(c * TILE))
            _write(builder, value, _address(context, builder, out, args[6], offset, LANES))

    index = types.int64
    return types.void(X, rows, index, index, shift, X.dtype, out, index), emit
