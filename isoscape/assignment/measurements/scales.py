"""The checks that a map and its measurements are on the scales that were stated for them."""

from collections.abc import Sequence

import numpy as np

from isoscape.assignment.measurements.specimens import Specimen, Specimens
from isoscape.assignment.measurements.tissues import (
    AS_MAPPED,
    CONVERSIONS,
    Tissue,
    name_of,
    stating,
)
from isoscape.errors import IsoscapeError
from isoscape.isotopes import QUANTITIES
from isoscape.tables import parse_heading

_WATER = {it.name: it.water for it in QUANTITIES if it.water}


def check_map(name: str, chosen: str, means: np.ndarray) -> None:
    """Stop unless a map that is to be converted is one of water."""
    conversion = CONVERSIONS[chosen]
    low, high = _WATER[conversion.isotope].drunk
    if not 2 * low <= (middle := np.median(means)) <= high:
        raise IsoscapeError(
            f"{chosen} converts a map of {conversion.isotope} in water, but the map of {name} has "
            f"a median of {middle:.3g}; if it is on the tissue's scale, pass "
            f"{stating(name, AS_MAPPED)}."
        )


def check_values(
    name: str, tissue: Tissue, specimens: Sequence[Specimen], means: np.ndarray
) -> None:
    """Stop if measurements cannot be on the scale of a named conversion. `means` are the map's."""
    chosen = name_of(tissue)
    measured = [specimen for specimen in specimens if name in specimen.values]
    if chosen is None or not measured:
        return
    conversion, values = CONVERSIONS[chosen], np.array([it.values[name] for it in measured])
    distances = {
        key: np.abs(means - np.median(it.to_water(values))).min()
        for key, it in CONVERSIONS.items()
        if it.isotope == conversion.isotope and it.material.split()[0] in conversion.material
    }
    likelier = [key for key, gap in distances.items() if gap < _WATER[conversion.isotope].far / 5]
    fix = f"such values suit {' or '.join(likelier)}" if likelier else "check the value and scale"
    low, high = _WATER[conversion.isotope].drunk
    for specimen, water in zip(measured, conversion.to_water(values), strict=True):
        if not low <= water <= high:
            raise IsoscapeError(
                f"Specimen {specimen.id!r}: a {name} of {specimen.values[name]:g} cannot be "
                f"{conversion.material} on {conversion.scale}, which needs water of {water:.1f}; "
                + ("correct it." if chosen in likelier else f"{fix}.")
            )
    if likelier and distances[chosen] > _WATER[conversion.isotope].far:
        raise IsoscapeError(
            f"The median {name}, {np.median(values):g}, is far from any {conversion.material} on "
            f"{conversion.scale} that this map gives; {fix}. If the scale is right, give the "
            "conversion by its numbers."
        )


def check_heading(name: str, tissue: Tissue, table: Specimens, known: Specimens | None) -> None:
    """Stop if a heading names another standard than its conversion, or its `known` samples, do."""
    if not (standard := _standard(table, name)):
        return
    start = f"{table.name}: the column {table.headings.get(name, name)!r} is on {standard}, but"
    if (chosen := name_of(tissue)) and (scale := CONVERSIONS[chosen].scale) != standard:
        raise IsoscapeError(f"{start} {chosen} is for {scale}; choose another tissue for {name}.")
    if known and (scale := _standard(known, name)) not in ("", standard):
        raise IsoscapeError(f"{start} {known.name} is on {scale}; put both on one scale.")


def _standard(table: Specimens, name: str) -> str:
    return parse_heading(table.headings.get(name, name)).standard.upper()
