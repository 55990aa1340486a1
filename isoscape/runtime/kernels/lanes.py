"""Operations on a whole block of cells at once, for the forest and the nearest-site search.

They are written in LLVM's generic vector types, which it lowers to whatever the machine has
(AVX2, AVX-512, NEON). None checks its bounds.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from isoscape.runtime.kernels.compiling import inlined

LANES = 64
"""So many values are taken at once. A word is a `uint64` with a bit for each, the first lowest."""

ROWS_AT_ONCE = 8
"""The covariates that `add_squared_gaps` takes in one step."""
CUTS_AT_ONCE = 16
"""The arrays of `sum_up_to` and `best_cut` need so many spare columns."""

_LINE_BYTES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_TOTALS = ir.VectorType(ir.IntType(16), LANES)
_WHOLE = ir.VectorType(ir.IntType(32), LANES)
_WORD_AND_AMOUNT = ir.LiteralStructType([ir.IntType(64), ir.IntType(32), ir.IntType(32)])
_SUMS = ir.VectorType(ir.FloatType(), CUTS_AT_ONCE)
_KEYS = ir.VectorType(ir.IntType(32), CUTS_AT_ONCE)
_PAIRS = ir.VectorType(ir.IntType(64), CUTS_AT_ONCE)

# numba's stubs expect callers to pass the typing context.
_intrinsic: Any = intrinsic


def aligned_zeros(shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """Zeros that start on a cache line, since a vector across two lines takes twice as long."""
    return _aligned(np.zeros(math.prod(shape) + _LINE_BYTES, kind), shape)


def aligned_empty(shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """The same, with any values. Only the pages that are written take memory."""
    return _aligned(np.empty(math.prod(shape) + _LINE_BYTES, kind), shape)


def _aligned(room: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    start = -room.ctypes.data % _LINE_BYTES // room.itemsize
    return room[start : start + math.prod(shape)].reshape(shape)


def places(bits: int) -> np.ndarray:
    """Where `add_where` keeps each lane, among totals of so many bits.

    It reads the word as pieces of that width and adds one bit of every piece at a time, which takes
    no shuffling, and leaves the lanes transposed.
    """
    piece, bit = np.divmod(np.arange(LANES), bits)
    return (bit * (LANES // bits) + piece).astype(np.uint16)


@_intrinsic
def at_most(typing_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """A word with a bit set where `values.flat[start : start + 64] <= limit`."""
    return _compared("<=", values)


@_intrinsic
def equal_to(typing_context: Any, values: Any, start: Any, value: Any) -> Any:
    """The same, where they equal a value."""
    return _compared("==", values)


def _compared(relation: str, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(values.dtype), LANES)
        loaded = builder.load(
            _item(context, builder, values, arguments[0], arguments[1], 0, vector), align=1
        )
        holds = builder.fcmp_ordered(relation, loaded, _repeated(builder, arguments[2], vector))
        return builder.bitcast(holds, ir.IntType(LANES))

    return types.uint64(values, types.intp, values.dtype), generate


@_intrinsic
def add_where(typing_context: Any, totals: Any, row: Any, word: Any, amount: Any) -> Any:
    """Add an integer to a row of `totals`, in the lanes that a word has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(arguments[3].type, LANES)
        own = _row(context, builder, totals, arguments[0], arguments[1], vector)
        _add_where(builder, own, *arguments[2:])

    return types.void(totals, types.intp, types.uint64, totals.dtype), generate


@_intrinsic
def sum_where(typing_context: Any, items: Any, sums: Any) -> Any:
    """As `add_where` to int32 `sums` of zero, in registers, for many `items`.

    Each is a record of a word, an int32 amount and 32 bits more.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        listed = context.make_array(items)(context, builder, arguments[0])
        first = builder.bitcast(listed.data, _WORD_AND_AMOUNT.as_pointer())
        held = cgutils.alloca_once_value(builder, _WHOLE(None))
        with cgutils.for_range(builder, listed.nitems) as loop:
            fields = (cgutils.gep(builder, first, loop.index, it) for it in (0, 1))
            _add_where(builder, held, *map(builder.load, fields))
        out = _row(context, builder, sums, arguments[1], vector=_WHOLE)
        builder.store(builder.load(held), out, align=1)

    return types.void(items, sums), generate


def _add_where(builder: Any, totals: Any, word: Any, amount: Any) -> None:
    vector, pieces = totals.type.pointee, LANES // amount.type.width
    words = _repeated(builder, word, ir.VectorType(word.type, amount.type.width))
    bits = vector([2 ** (lane // pieces) for lane in range(LANES)])
    tested = builder.and_(builder.bitcast(words, vector), bits)
    present = builder.icmp_unsigned("!=", tested, vector(None))
    chosen = builder.select(present, _repeated(builder, amount, vector), vector(None))
    builder.store(builder.add(builder.load(totals, align=1), chosen), totals, align=1)


@_intrinsic
def copy_row(typing_context: Any, table: Any, row: Any, to: Any) -> Any:
    """In a flat `table`, copy one row of `LANES` items to another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(table.dtype), LANES)
        source, target = (
            _row(context, builder, table, arguments[0], it, vector) for it in arguments[1:]
        )
        builder.store(builder.load(source, align=1), target, align=1)

    return types.void(table, types.intp, types.intp), generate


@_intrinsic
def prefetch(typing_context: Any, values: Any, index: Any) -> Any:
    """Begin to bring `values[index]` into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(_item(context, builder, values, *arguments), cgutils.voidptr_t)
        to_read_and_keep = [ir.IntType(32)(it) for it in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[ir.IntType(32)] * 3])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [pointer, *to_read_and_keep])

    return types.void(values, types.intp), generate


@_intrinsic
def carry_on(typing_context: Any, totals: Any, row: Any, votes: Any, source: Any, more: Any) -> Any:
    """Make `totals[row + 1]` of `totals[row] + votes[source] + more`, and clear those votes.

    All are int16. Gives the least and the most of the new totals.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        before = _row(context, builder, totals, arguments[0], arguments[1], _TOTALS)
        own = _row(context, builder, votes, arguments[2], arguments[3], _TOTALS)
        added = builder.add(builder.load(own, align=1), _repeated(builder, arguments[4], _TOTALS))
        sums = builder.add(builder.load(before, align=1), added)
        builder.store(sums, builder.gep(before, [ir.IntType(32)(1)]), align=1)
        builder.store(_TOTALS(None), own, align=1)
        kind = ir.FunctionType(_TOTALS.element, [_TOTALS])
        names = (f"llvm.vector.reduce.{it}.v{LANES}i16" for it in ("umin", "umax"))
        ends = (cgutils.get_or_insert_function(builder.module, kind, name) for name in names)
        return cgutils.pack_array(builder, [builder.call(end, [sums]) for end in ends])

    given = totals, types.intp, votes, types.intp, types.int16
    return types.UniTuple(types.int16, 2)(*given), generate


@_intrinsic
def count_at_most(typing_context: Any, totals: Any, lower: Any, upper: Any, counts: Any) -> Any:
    """By lane, how many rows of `totals` are at most `lower`, and how many at most `upper`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = context.make_array(totals)(context, builder, arguments[0]).shape
        limits = [_repeated(builder, it, _TOTALS) for it in arguments[1:3]]
        found = [cgutils.alloca_once_value(builder, _TOTALS(None)) for _ in limits]
        with cgutils.for_range(builder, builder.extract_value(shape, 0)) as loop:
            pointer = _row(context, builder, totals, arguments[0], loop.index, _TOTALS)
            values = builder.load(pointer, align=1)
            for limit, count in zip(limits, found, strict=True):
                within = builder.zext(builder.icmp_signed("<=", values, limit), _TOTALS)
                builder.store(builder.add(builder.load(count), within), count)
        for index, count in enumerate(found):
            out = _row(context, builder, counts, arguments[3], ir.IntType(32)(index), _TOTALS)
            builder.store(builder.load(count), out, align=1)

    return types.void(totals, types.int16, types.int16, counts), generate


@_intrinsic
def choose(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, marked so that it is never compiled to a jump."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.uint64(types.boolean, types.uint64, types.uint64), generate


@_intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """How many bits of a word are set."""
    return types.uint64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@_intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


@_intrinsic
def sum_up_to(typing_context: Any, keys: Any, amounts: Any, size: Any, sums: Any) -> Any:
    """For each of `size` keys, sum the `amounts` whose keys are no greater.

    The halves of these 64-bit numbers are summed apart, so the low ones must not overflow.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        key_at = partial(_item, context, builder, keys, arguments[0])
        amount_at = partial(_item, context, builder, amounts, arguments[1])
        with _in_steps(builder, arguments[2]) as first:
            limits = builder.load(key_at(first, vector=_KEYS), align=1)
            totals = [cgutils.alloca_once_value(builder, _KEYS(None)) for _ in range(2)]
            with cgutils.for_range(builder, arguments[2]) as loop:
                key = _repeated(builder, builder.load(key_at(loop.index)), _KEYS)
                within = builder.icmp_signed("<=", key, limits)
                amount = amount_at(loop.index, vector=_KEYS.element)
                for half, total in enumerate(totals):
                    own = builder.load(builder.gep(amount, [loop.index.type(half)]))
                    more = builder.add(old := builder.load(total), _repeated(builder, own, _KEYS))
                    builder.store(builder.select(within, more, old), total)
            out = _item(context, builder, sums, arguments[3], first, 0, _PAIRS)
            builder.store(_paired(builder, *map(builder.load, totals)), out, align=1)

    return types.void(keys, amounts, types.intp, sums), generate


@_intrinsic
def best_cut(
    typing_context: Any, keys: Any, sums: Any, cuts: Any, weight: Any, fewest: Any, most: Any
) -> Any:
    """The bits of the greatest `excess ** 2 / (left * (weight - left))`, and the least key with it.

    From the top, each of `sums` has 32 bits of `excess`, 16 of `left`, and 16 of a count, which
    must be from `fewest` to `most`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        key_at = partial(_item, context, builder, keys, arguments[0], vector=_KEYS)
        sums_at = partial(_item, context, builder, sums, arguments[1], vector=_PAIRS)
        whole = _repeated(builder, arguments[3], _SUMS)
        least, greatest = (_repeated(builder, it, _KEYS) for it in arguments[4:])
        best = cgutils.alloca_once_value(builder, _PAIRS(None))
        with _in_steps(builder, arguments[2]) as first:
            excess, left, count = _unpacked(builder, builder.load(sums_at(first), align=1))
            spread = builder.fmul(left, builder.fsub(whole, left))
            gain = builder.bitcast(builder.fdiv(builder.fmul(excess, excess), spread), _KEYS)
            rest = builder.trunc(builder.sub(arguments[2], first), _KEYS.element)
            lanes, end = _KEYS([*range(1, CUTS_AT_ONCE + 1)]), _repeated(builder, rest, _KEYS)
            for low, high in ((least, count), (count, greatest), (lanes, end)):
                gain = builder.select(builder.icmp_signed("<=", low, high), gain, _KEYS(None))
            own = builder.not_(builder.load(key_at(first), align=1))
            both, old = _paired(builder, own, gain), builder.load(best)
            builder.store(builder.select(builder.icmp_signed(">", both, old), both, old), best)
        kind, name = ir.FunctionType(_PAIRS.element, [_PAIRS]), f"smax.v{CUTS_AT_ONCE}i64"
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}")
        found = builder.call(reduce, [builder.load(best)])
        key = builder.and_(builder.not_(found), _PAIRS.element(2**32 - 1))
        return cgutils.pack_array(builder, [builder.lshr(found, _PAIRS.element(32)), key])

    given = keys, sums, types.intp, types.float32, types.int32, types.int32
    return types.UniTuple(types.uint64, 2)(*given), generate


def _unpacked(builder: Any, sums: Any) -> tuple[Any, Any, Any]:
    """The `excess` and `left` of `best_cut` as floats, and the count."""
    low, high = (builder.trunc(it, _KEYS) for it in (sums, builder.lshr(sums, _PAIRS(32))))
    left, count = builder.lshr(low, _KEYS(16)), builder.and_(low, _KEYS(2**16 - 1))
    return builder.sitofp(high, _SUMS), builder.sitofp(left, _SUMS), count


def _paired(builder: Any, low: Any, high: Any) -> Any:
    low, high = (builder.zext(it, _PAIRS) for it in (low, high))
    return builder.or_(low, builder.shl(high, _PAIRS(32)))


@_intrinsic
def add_class_costs(
    typing_context: Any, code: Any, cost: Any, codes: Any, costs: Any, row: Any, squares: Any
) -> Any:
    """Add `costs[row] + cost` to `squares` where `codes[row]` is not `code`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own_codes, own_costs = (
            builder.load(_row(context, builder, codes, array, arguments[4]), align=1)
            for array in arguments[2:4]
        )
        differs = builder.fcmp_ordered("!=", own_codes, _repeated(builder, arguments[0], _VECTOR))
        both = builder.fadd(own_costs, _repeated(builder, arguments[1], _VECTOR))
        sums = _row(context, builder, squares, arguments[5])
        added = builder.select(differs, both, _VECTOR(None))
        builder.store(builder.fadd(builder.load(sums, align=1), added), sums, align=1)

    return types.void(types.float32, types.float32, codes, codes, types.intp, squares), generate


@_intrinsic
def add_squared_gaps(
    typing_context: Any, sites: Any, site: Any, values: Any, row: Any, best: Any, squares: Any
) -> Any:
    """Add `(values[r] - sites[site, r]) ** 2` to `squares` for the next rows `r`, one by one.

    Tells whether any of the sums is still below `best`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(sites)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(table.shape, 1))
        sums = _row(context, builder, squares, arguments[5])
        total = builder.load(sums, align=1)
        for step in range(ROWS_AT_ONCE):
            index = builder.add(arguments[3], arguments[3].type(step))
            own = builder.load(builder.gep(table.data, [builder.add(offset, index)]))
            cells = builder.load(_row(context, builder, values, arguments[2], index), align=1)
            gaps = builder.fsub(cells, _repeated(builder, own, _VECTOR))
            total = builder.fadd(total, builder.fmul(gaps, gaps))
        builder.store(total, sums, align=1)
        limits = builder.load(_row(context, builder, best, arguments[4]), align=1)
        word = builder.bitcast(builder.fcmp_ordered("<", total, limits), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", word, word.type(0))

    return types.boolean(sites, types.intp, values, types.intp, best, squares), generate


@_intrinsic
def add_gaps_to_box(typing_context: Any, values: Any, box: Any, squares: Any) -> Any:
    """Row by row, add to `squares` how far `values` lie outside the box's two rows, squared."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = context.make_array(box)(context, builder, arguments[1]).shape
        sums = _row(context, builder, squares, arguments[2])
        total = cgutils.alloca_once_value(builder, builder.load(sums, align=1))
        with cgutils.for_range(builder, builder.extract_value(shape, 1)) as loop:
            row = _row(context, builder, values, arguments[0], loop.index)
            nearest = own = builder.load(row, align=1)
            for side, within in enumerate("><"):
                edge = builder.load(_item(context, builder, box, arguments[1], loop.index, side))
                edge = _repeated(builder, edge, _VECTOR)
                nearest = builder.select(builder.fcmp_ordered(within, nearest, edge), nearest, edge)
            gaps = builder.fsub(own, nearest)
            builder.store(builder.fadd(builder.load(total), builder.fmul(gaps, gaps)), total)
        builder.store(builder.load(total), sums, align=1)

    return types.void(values, box, squares), generate


@inlined
def value_range(values: np.ndarray, start: int, count: int) -> tuple[np.float32, np.float32]:
    """The least and the greatest of `values.flat[start : start + count]`.

    They are sought as integers that sort like the floats, because only those loops vectorise.
    """
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for index in range(count):
        key = in_order(np.float32(values.flat[np.uintp(start + index)]).view(np.int32))
        low, high = min(low, key), max(high, key)
    return np.int32(in_order(low)).view(np.float32), np.int32(in_order(high)).view(np.float32)


@inlined
def in_order(bits: np.int32) -> np.int32:
    """From a float's bits to a whole number that sorts as the float does, and back."""
    return np.int32(bits ^ (bits >> 31) & 0x7FFFFFFF)


def _row(
    context: Any, builder: Any, kind: Any, array: Any, row: Any = None, vector: Any = _VECTOR
) -> Any:
    """In a contiguous array whose rows are such vectors: by default, 64 cells of a covariate."""
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(data, vector.as_pointer())
    return first if row is None else builder.gep(first, [row])


def _item(
    context: Any, builder: Any, kind: Any, array: Any, column: Any, row: int = 0, vector: Any = None
) -> Any:
    """In a contiguous array of one or two dimensions."""
    table = context.make_array(kind)(context, builder, array)
    start = builder.mul(builder.extract_value(table.shape, kind.ndim - 1), column.type(row))
    pointer = builder.gep(table.data, [builder.add(start, column)])
    return builder.bitcast(pointer, vector.as_pointer()) if vector else pointer


@contextmanager
def _in_steps(builder: Any, size: Any) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, size.type(0), size, size.type(CUTS_AT_ONCE)) as (
        first,
        _,
    ):
        yield first


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
    return builder.shuffle_vector(first, vector(None), zeros)
