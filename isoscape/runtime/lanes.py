"""Operations on a whole block of cells at once, for the forest and the nearest-site search.

They are written in LLVM's generic vector types, which it lowers to whatever the machine has
(AVX2, AVX-512, NEON). None checks its bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64
WORDS = 4
BLOCK = WORDS * LANES
"""A mask is `WORDS` of `uint64`. Cell `c` is bit `c % 64` of word `c // 64`."""

ROWS_AT_ONCE = 8
"""The covariates that `add_squared_gaps` takes in one step."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# numba's stubs expect callers to pass the typing context.
_intrinsic: Any = intrinsic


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
        loaded = builder.load(_pointer(context, builder, values, arguments[:2], vector), align=1)
        below = builder.fcmp_ordered("<=", loaded, _repeated(builder, arguments[2], vector))
        return builder.bitcast(below, ir.IntType(LANES))

    return types.uint64(values, types.intp, values.dtype), generate


@_intrinsic
def add_where(
    typing_context: Any, totals: Any, start: Any, masks: Any, first_word: Any, amount: Any
) -> Any:
    """Add an integer to the block at `totals.flat[start]`, in the cells that a mask has."""
    bits = totals.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(bits), BLOCK // bits)
        first = _pointer(context, builder, totals, arguments[:2], vector)
        mask = builder.load(_pointer(context, builder, masks, arguments[2:4], vector), align=1)
        amounts = _repeated(builder, arguments[4], vector)
        for bit in range(bits):
            as_sign = builder.shl(mask, vector([bits - 1 - bit] * vector.count))
            chosen = builder.ashr(as_sign, vector([bits - 1] * vector.count))
            pointer = builder.gep(first, [ir.IntType(32)(bit)])
            total = builder.add(builder.load(pointer, align=1), builder.and_(chosen, amounts))
            builder.store(total, pointer, align=1)

    return types.void(totals, types.intp, masks, types.intp, totals.dtype), generate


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


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any = None) -> Any:
    """In a contiguous float32 array with a row of 64 cells for each covariate."""
    first = builder.bitcast(
        context.make_array(kind)(context, builder, array).data, _VECTOR.as_pointer()
    )
    return first if row is None else builder.gep(first, [row])


def _pointer(context: Any, builder: Any, kind: Any, place: Any, vector: Any) -> Any:
    array, start = place
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
    return builder.shuffle_vector(first, vector(None), zeros)
