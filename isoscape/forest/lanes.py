"""Two operations on 64 cells at once, with a bit of a `uint64` for each cell.

They are written in LLVM's generic vector types, which it lowers to whatever the machine has
(AVX2, AVX-512, NEON). Neither checks its bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64


def _lanes_at(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.gep(data, [start]), vector


def _repeated(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def at_most(typing_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """A word with a bit set where `values.flat[start : start + 64] <= limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector = _lanes_at(context, builder, values, *arguments[:2])
        loaded = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        below = builder.fcmp_ordered("<=", loaded, _repeated(builder, arguments[2]))
        return builder.bitcast(below, ir.IntType(LANES))

    return types.uint64(values, types.intp, values.dtype), generate


@intrinsic
def add_where(typing_context: Any, totals: Any, start: Any, word: Any, amount: Any) -> Any:
    """Add an integer to those of `totals.flat[start : start + 64]` whose bit in `word` is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector = _lanes_at(context, builder, totals, *arguments[:2])
        pointer = builder.bitcast(address, vector.as_pointer())
        chosen = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), LANES))
        amounts = builder.select(chosen, _repeated(builder, arguments[3]), vector(None))
        builder.store(builder.add(builder.load(pointer, align=1), amounts), pointer, align=1)

    return types.void(totals, types.intp, types.uint64, totals.dtype), generate
