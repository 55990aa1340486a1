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
WORDS = 4
BLOCK = WORDS * LANES
"""A mask is `WORDS` of `uint64`. Cell `c` is bit `c % 64` of word `c // 64`."""

ROWS_AT_ONCE = 8
"""The covariates that `add_squared_gaps` takes in one step."""
CUTS_AT_ONCE = 16
"""The arrays of `sum_up_to` and `best_cut` need so many spare columns."""

_LINE_BYTES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_TOTALS = ir.VectorType(ir.IntType(16), BLOCK)
_SUMS = ir.VectorType(ir.FloatType(), CUTS_AT_ONCE)
_KEYS = ir.VectorType(ir.IntType(32), CUTS_AT_ONCE)
_PAIRS = ir.VectorType(ir.IntType(64), CUTS_AT_ONCE)

# numba's stubs expect callers to pass the typing context.
_intrinsic: Any = intrinsic


def aligned_zeros(shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """Zeros that start on a cache line, since a vector across two lines takes twice as long."""
    room = np.zeros(math.prod(shape) + _LINE_BYTES, kind)
    return room[-room.ctypes.data % _LINE_BYTES // room.itemsize :][: math.prod(shape)].reshape(
        shape
    )


def places(bits: int) -> np.ndarray:
    """Where `add_where` keeps each cell, among totals of so many bits.

    It reads the mask as lanes of that width and adds one bit of every lane at a time, which takes
    no shuffling, and leaves the cells transposed.
    """
    lane, bit = np.divmod(np.arange(BLOCK), bits)
    return (bit * (BLOCK // bits) + lane).astype(np.uint16)


@_intrinsic
def at_most(typing_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """A word with a bit set where `values.flat[start : start + 64] <= limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(values.dtype), LANES)
        loaded = builder.load(
            _item(context, builder, values, arguments[0], arguments[1], 0, vector), align=1
        )
        below = builder.fcmp_ordered("<=", loaded, _repeated(builder, arguments[2], vector))
        return builder.bitcast(below, ir.IntType(LANES))

    return types.uint64(values, types.intp, values.dtype), generate


@_intrinsic
def add_where(
    typing_context: Any, totals: Any, start: Any, masks: Any, first_word: Any, amount: Any
) -> Any:
    """Add an integer to the block at `totals.flat[start]`, in the cells that a mask has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _item(context, builder, totals, *arguments[:2])
        mask = _item(context, builder, masks, *arguments[2:4])
        _add_where(builder, _parts(builder, first, arguments[4].type), mask, arguments[4])

    return types.void(totals, types.intp, masks, types.intp, totals.dtype), generate


@_intrinsic
def add_each_where(typing_context: Any, totals: Any, masks: Any, items: Any) -> Any:
    """`add_where` for many, with int32 `totals` in registers.

    An item has its mask's number in the high half, and its amount in the low half.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        listed, lane = context.make_array(items)(context, builder, arguments[2]), ir.IntType(32)
        parts = _parts(
            builder, context.make_array(totals)(context, builder, arguments[0]).data, lane
        )
        held = [cgutils.alloca_once_value(builder, builder.load(it, align=1)) for it in parts]
        with cgutils.for_range(builder, listed.nitems) as loop:
            item = builder.load(builder.gep(listed.data, [loop.index]))
            word = builder.mul(builder.lshr(item, item.type(32)), item.type(WORDS))
            mask = _item(context, builder, masks, arguments[1], word)
            _add_where(builder, held, mask, builder.trunc(item, lane))
        for part, own in zip(parts, held, strict=True):
            builder.store(builder.load(own), part, align=1)

    return types.void(totals, masks, items), generate


def _parts(builder: Any, first: Any, lane: Any) -> list[Any]:
    """A block of totals, as the vectors that take two bits of each of a mask's lanes."""
    first = builder.bitcast(first, ir.VectorType(lane, 2 * BLOCK // lane.width).as_pointer())
    return [builder.gep(first, [ir.IntType(32)(it)]) for it in range(lane.width // 2)]


def _add_where(builder: Any, parts: list[Any], mask: Any, amount: Any) -> None:
    lanes = BLOCK // amount.type.width
    narrow, wide = (ir.VectorType(amount.type, it) for it in (lanes, 2 * lanes))
    mask = builder.load(builder.bitcast(mask, narrow.as_pointer()), align=1)
    twice = ir.VectorType(ir.IntType(32), 2 * lanes)([*range(lanes)] * 2)
    mask, amounts = builder.shuffle_vector(mask, mask, twice), _repeated(builder, amount, wide)
    for pair, part in enumerate(parts):
        tested = builder.and_(mask, wide([4**pair] * lanes + [2 * 4**pair] * lanes))
        present = builder.icmp_unsigned("!=", tested, wide(None))
        chosen = builder.select(present, amounts, wide(None))
        builder.store(builder.add(builder.load(part, align=1), chosen), part, align=1)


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
def add_row(typing_context: Any, totals: Any, row: Any, other: Any) -> Any:
    """Add another row of int16 `totals` to one, unless it is -1. Gives the least and the most."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = partial(_row, context, builder, totals, arguments[0], vector=_TOTALS)
        own, added = at(arguments[1]), at(arguments[2])
        with builder.if_then(builder.icmp_signed(">=", arguments[2], arguments[2].type(0))):
            both = builder.add(builder.load(own, align=1), builder.load(added, align=1))
            builder.store(both, own, align=1)
        sums, kind = builder.load(own, align=1), ir.FunctionType(_TOTALS.element, [_TOTALS])
        names = (f"llvm.vector.reduce.{it}.v{BLOCK}i16" for it in ("umin", "umax"))
        ends = (cgutils.get_or_insert_function(builder.module, kind, name) for name in names)
        return cgutils.pack_array(builder, [builder.call(end, [sums]) for end in ends])

    return types.UniTuple(types.int16, 2)(totals, types.intp, types.intp), generate


@_intrinsic
def count_at_most(
    typing_context: Any, totals: Any, rows: Any, lower: Any, upper: Any, counts: Any
) -> Any:
    """By cell, how many of these rows of `totals` are at most `lower`, and at most `upper`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = context.make_array(rows)(context, builder, arguments[1])
        limits = [_repeated(builder, it, _TOTALS) for it in arguments[2:4]]
        found = [cgutils.alloca_once_value(builder, _TOTALS(None)) for _ in limits]
        with cgutils.for_range(builder, chosen.nitems) as loop:
            row = builder.load(builder.gep(chosen.data, [loop.index]))
            pointer = _row(context, builder, totals, arguments[0], row, _TOTALS)
            values = builder.load(pointer, align=1)
            for limit, count in zip(limits, found, strict=True):
                within = builder.zext(builder.icmp_signed("<=", values, limit), _TOTALS)
                builder.store(builder.add(builder.load(count), within), count)
        for index, count in enumerate(found):
            out = _row(context, builder, counts, arguments[4], ir.IntType(32)(index), _TOTALS)
            builder.store(builder.load(count), out, align=1)

    return types.void(totals, rows, types.int16, types.int16, counts), generate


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
