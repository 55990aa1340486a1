"""Giving each isotope ratio the concentrations that weight it in a mixture."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.unmix.data.assembling import by_source
from isoscape.unmix.data.concentrations import concentration_columns
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import isotope_of
from isoscape.unmix.data.rows import Rows


def choose_weights(
    sources: Rows, tracers: list[str], asked: Mapping[str, str | None]
) -> dict[str, str]:
    """The heading that weights each ratio: as asked, or by its name, if the file does not say."""
    amounts = {
        name: heading
        for name, heading in sources.headings.items()
        if not isotope_of(name, [*sources.headings]) and sources.numbers[heading].notna().any()
    }
    chosen = {}
    for tracer in tracers:
        if element := asked.get(tracer):
            chosen[tracer] = sources.table.column(sources.headings.get(element, element))
        elif tracer not in asked and tracer not in sources.contents and tracer not in amounts:
            found = concentration_columns(tracer, list(amounts))
            found = [name for name in found if name not in sources.ignored] or found
            if len(found) > 1:
                choice = option(
                    "ratios", f'"{tracer}={found[0]}"', python=f"ratios={ {tracer: found[0]} }"
                )
                raise sources.table.ambiguity(
                    found, f"the concentration that weights {tracer}", choice
                )
            if found:
                chosen[tracer] = amounts[found[0]]
    for heading in chosen.values():
        if heading not in sources.numbers:
            raise IsoscapeError(f"{sources.table.name}: {heading!r} holds no concentrations.")
    return chosen


def with_weights(sources: Rows, chosen: Mapping[str, str], plain: set[str]) -> Rows:
    """The sources with those columns as contents. A gap takes the mean of its source."""
    tracer_of = {heading: tracer for tracer, heading in sources.headings.items()}
    kept = sources.contents.drop(columns=list(plain), errors="ignore")
    contents = kept.assign(**{ratio: sources.numbers[it] for ratio, it in chosen.items()})
    sds = {ratio: sources.sds.get(tracer_of.get(it), np.nan) for ratio, it in chosen.items()}
    if contents.shape[1]:
        contents = contents.fillna(contents.groupby(sources.groups).transform("mean"))
    return replace(sources, contents=contents, content_sds=sources.content_sds.assign(**sds))


def unweighted(sources: Rows) -> dict[str, str]:
    """The reason for each ratio whose concentrations cannot weight it."""
    return {
        tracer: f"{sources.table.place(row)} needs a concentration above 0 to weight this ratio by"
        for tracer, content in sources.contents.items()
        for row in content.index[~(content > 0)][:1]
    }


def attach_weights(data: Fingerprints, sources: Rows) -> Fingerprints:
    """Make the tracers that have contents mix in proportion to them."""
    ratios = [tracer for tracer in data.tracers if tracer in sources.contents]
    if not ratios:
        return data
    contents: pd.DataFrame = by_source(sources, sources.contents[ratios])
    if data.samples is not None:
        return data.with_concentrations(contents)
    sds = by_source(sources, sources.content_sds.reindex(columns=ratios))
    return data.changed(concentrations=contents, concentration_sds=sds)
