"""The inner steps of the nearest-site search, on 64 cells at once.

Like `forest.lanes`, they are written in LLVM's generic vector types. Arrays are contiguous
float32, the cells' have a row of 64 for each covariate, and no bounds are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as numba_intrinsic

LANES = 64
ROWS_AT_ONCE = 8

# numba's annotations count the typing context among the caller's arguments.
intrinsic: Any = numba_intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any = None) -> Any:
    first = builder.bitcast(
        context.make_array(kind)(context, builder, array).data, _VECTOR.as_pointer()
    )
    return first if row is None else builder.gep(first, [row])


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def add_class_costs(
    typing_context: Any, code: Any, cost: Any, codes: Any, costs: Any, row: Any, squares: Any
) -> Any:
    """Add `costs[row] + cost` to `squares` where `codes[row]` is not `code`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own_codes, own_costs = (
            builder.load(_row(context, builder, codes, array, arguments[4]), align=1)
            for array in arguments[2:4]
        )
        differs = builder.fcmp_ordered("!=", own_codes, _repeated(builder, arguments[0]))
        both = builder.fadd(own_costs, _repeated(builder, arguments[1]))
        sums = _row(context, builder, squares, arguments[5])
        added = builder.select(differs, both, _VECTOR(None))
        builder.store(builder.fadd(builder.load(sums, align=1), added), sums, align=1)

    return types.void(types.float32, types.float32, codes, codes, types.intp, squares), generate


@intrinsic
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
            gaps = builder.fsub(cells, _repeated(builder, own))
            total = builder.fadd(total, builder.fmul(gaps, gaps))
        builder.store(total, sums, align=1)
        limits = builder.load(_row(context, builder, best, arguments[4]), align=1)
        word = builder.bitcast(builder.fcmp_ordered("<", total, limits), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", word, word.type(0))

    return types.boolean(sites, types.intp, values, types.intp, best, squares), generate
