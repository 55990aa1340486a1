"""What `assign` checks before it starts: the request, the values and the samples that validate."""

from collections.abc import Mapping, Sequence
from itertools import compress

from isoscape.assignment.assumptions import Assumptions
from isoscape.assignment.builds import MapRecord
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.posterior import check_placed
from isoscape.assignment.scales import check_heading, check_values
from isoscape.assignment.specimens import Specimen, Specimens
from isoscape.assignment.summaries import Questions
from isoscape.assignment.wording import some
from isoscape.errors import IsoscapeError, option
from isoscape.samples.ratios import PLAUSIBLE_RATIOS


def check_requests(
    table: Specimens,
    assumed: Assumptions,
    questions: Questions,
    only: Sequence[str],
    maps: int | None,
) -> None:
    """Stop if the options contradict one another or the table."""
    if maps is not None and maps < 0:
        raise IsoscapeError(f"{option('maps')} is 0 or more, not {maps}.")
    names = [specimen.id for specimen in table.used]
    groups = {specimen.group for specimen in table.used if questions.joint or questions.union}
    if unknown := sorted(set(only) - {*names, *groups}):
        raise IsoscapeError(
            f"{option('only')} names {some(unknown)}, but {table.name} has {some(names)}."
        )
    if assumed.distance_prior:
        check_placed(table.used)
    if assumed.distance_prior and questions.known_origin:
        raise IsoscapeError(
            f"{option('distance_prior')} would tell each map its true origin; leave it out when "
            "you validate."
        )


def check_scales(landscape: Landscape, table: Specimens, known: Mapping[str, Specimens]) -> None:
    """Stop if a measurement cannot be on the scale of its map and tissue."""
    likelihood = landscape.likelihood
    for name, tissue, layer in zip(
        likelihood.names, likelihood.tissues, landscape.sample, strict=True
    ):
        check_heading(name, tissue, table, known.get(name))
        check_values(name, tissue, table.used, layer[0])
    low, high = PLAUSIBLE_RATIOS
    for name in compress(likelihood.names, landscape.is_strontium):
        for specimen in table.used:
            if not low <= (value := specimen.values.get(name, low)) <= high:
                raise IsoscapeError(
                    f"{table.name}, {table.place(specimen.row)}: {value:g} is not an 87Sr/86Sr "
                    f"ratio ({low} to {high}), which the map shows; correct it or leave it out."
                )


def unfit_to_validate(
    landscape: Landscape, table: Specimens, record: MapRecord, known: Mapping[str, Specimens]
) -> set[Specimen]:
    """The samples of known origin that helped to make the map or its tissue, and cannot test it."""
    fitted = {(name, it.site, it.values.get(name)) for name in known for it in known[name].used}

    def helped(specimen: Specimen) -> bool:
        own = ((name, specimen.site, value) for name, value in specimen.values.items())
        return record.trained_on(specimen) or not fitted.isdisjoint(own)

    placed = [it for it in table.used if it.site and landscape.cell_at(it.site)]
    if not placed:
        raise IsoscapeError(
            f"{table.name} has no known origin on the map; give them in the columns lon and lat."
        )
    if len(trained := [*filter(helped, placed)]) == len(placed):
        raise IsoscapeError(
            f"Every sample of {table.name} helped to make the map or to fit its tissue "
            f"({some(it.id for it in trained)}), so none can test it; use other samples, or read "
            "a build's own validation."
        )
    return set(trained)
