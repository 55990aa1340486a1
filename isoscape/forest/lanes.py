"""Operations on a whole block of cells at once, with a bit of a mask for each cell.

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


def _pointer(context: Any, builder: Any, kind: Any, place: Any, vector: Any) -> Any:
    array, start = place
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
    return builder.shuffle_vector(first, vector(None), zeros)
