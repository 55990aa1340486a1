"""Our verdict on anything found at a site, and beside it those of the field's usual rules."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.baselines import reach
from isoscape.assignment.locality.comparisons import Band
from isoscape.assignment.locality.distributions import Scatter, Updated, robust_sd
from isoscape.assignment.locality.finds import Finds
from isoscape.assignment.locality.individuals import Individual
from isoscape.assignment.locality.neighbourhood import Neighbourhood
from isoscape.assignment.locality.rule import (
    COMPATIBLE,
    DECIDED,
    NO_BASELINE,
    NOT_LOCAL,
    OFF_THE_MAP,
    LocalRule,
)
from isoscape.assignment.locality.sites import NamedSite
from isoscape.assignment.measurements.specimens import Site, Specimen
from isoscape.assignment.measurements.tissues import Tissue
from isoscape.errors import IsoscapeError, option
from isoscape.isotopes import TABLE_DECIMALS, Quantity

Row: TypeAlias = dict[str, Any]

OTHER_RULES = ("by_map", "by_baseline_2sd", "by_population", "by_range")
FEWEST_OTHERS = 5
"""So many individuals are needed before any can be said to be unlike the rest."""
POPULATION_SDS = 3
_CELLS_KEPT, _CELLS_FOR_A_PLACE = 3_000_000, 200
"""About 100 MB of neighbourhoods are kept, since verdicts, sites and figures all need them."""
_MOST_LEFT_OUT = 200
"""Among more individuals than this, leaving one out changes nothing that matters."""


class SiteRules(NamedTuple):
    """Ours and the map's own at one place, the land there, and the size of our baseline."""

    ours: LocalRule
    mapped: LocalRule
    near: Neighbourhood | None
    baseline_samples: int


class Judge:
    """Without a landscape there is no map. With `whole_map`, it says who else would pass."""

    def __init__(self, finds: Finds, landscape: Landscape | None, *, whole_map: bool) -> None:
        self.finds, self.landscape = finds, landscape
        self.likelihood = (
            landscape.likelihood if landscape else _as_measured(finds.table.quantities)
        )
        self._whole_map, name = whole_map, self.likelihood.names[0]
        self.individual_of = {one: it for it in finds.individuals for one in it.specimens}
        self._populations = defaultdict[str, dict[Individual, float]](dict)
        for it in finds.individuals:
            if values := [one.values[name] for one in it.specimens if name in one.values]:
                self._populations[it.site.name][it] = float(np.median(values))
        self.baselines = self._cemeteries() if finds.asked.of_cemetery else finds.baseline.by_site()
        self.bands = {it.name: self._bands(it) for it in finds.sites}
        """By site, the ends of each rule that is a plain range."""
        self._rules = lru_cache(64)(self._make_rules)
        cells = np.pi * (finds.km / landscape.grid.cell_km) ** 2 if landscape else 0
        self._mapped = lru_cache(int(_CELLS_KEPT / (cells + _CELLS_FOR_A_PLACE)) + 1)(
            self._make_mapped
        )

    def rules(self, site: NamedSite) -> SiteRules:
        """For something new that is found at a site."""
        return self.rules_at(site.name, site.place, self.finds.km)

    def rules_at(self, site: str, place: Site | None, km: float) -> SiteRules:
        """For any place and radius. A baseline says nothing of land beyond its own reach."""
        return self._rules(site if km <= reach(self.finds.km) else "", place, km, frozenset())

    def near(self, place: Site) -> Neighbourhood | None:
        """The land by which what is found at a place is judged."""
        return self._mapped(place, self.finds.km)[1]

    def row(
        self,
        specimen: Specimen,
        members: Sequence[Specimen] = (),
        counts: Mapping[str, int] | None = None,
    ) -> Row:
        """The verdicts on a specimen, or on the mean of some `members` that share a site."""
        who = frozenset(self.individual_of[it] for it in members or [specimen])
        (site, *others), asked = {it.site for it in who}, self.finds.asked
        if others or not (site.place or asked.has_baseline or self.finds.published):
            return {}
        place = (members or [specimen])[0].site or site.place
        value = specimen.values.get(self.likelihood.names[0], np.nan)
        rules = self._rules(site.name, place, self.finds.km, self._left_out(site, who))
        test = rules.ours.test(specimen, counts)
        by_map = test if rules.mapped is rules.ours else rules.mapped.test(specimen, counts)
        is_untested = test.verdict == OFF_THE_MAP and rules.near is None
        beside = {"by_map": by_map.verdict if rules.near else None}
        beside |= {name: _inside(value, ends) for name, ends in self.bands[site.name].items()}
        row: Row = {"find_site": site.name, **({"lon": place[0], "lat": place[1]} if place else {})}
        row["local"] = (
            (NO_BASELINE if asked.has_baseline else None) if is_untested else test.verdict
        )
        row |= {"local_p": test.p, **beside, "excluded_by": test.excluded_by}
        if self._whole_map and self.landscape:
            everyone, names = (
                self.rules_at(site.name, place, self.finds.km).ours,
                tuple(test.isotope_p),
            )
            is_decided = test.verdict in DECIDED
            row["pass_share"] = (
                everyone.pass_share(names, self.landscape.sample) if is_decided else np.nan
            )
        return row | self.describe(rules, test.isotope_p)

    def describe(self, rules: SiteRules, isotope_p: Mapping[str, float] | None = None) -> Row:
        """The ranges, and what they rest on."""
        names, row = self.likelihood.names, Row()
        for at, name in enumerate(names):
            ends, prefix = (
                rules.ours.ranges(at)[[0, -1]].round(TABLE_DECIMALS),
                f"{name}_" * bool(at),
            )
            row[f"{prefix}local_lower95"], row[f"{prefix}local_upper95"] = ends
            if names[1:] and isotope_p is not None:
                row[f"{name}_local_p"] = isotope_p.get(name, np.nan)
        if self.finds.asked.has_baseline:
            row["baseline_samples"] = rules.baseline_samples
        if self.landscape:
            row["site_veiled"] = rules.near and rules.near.veiled
            row["mapped_share"] = round(rules.near.mapped_share, 2) if rules.near else np.nan
        return row

    def _cemeteries(self) -> dict[str, np.ndarray]:
        found = {
            name: np.array([*it.values()])
            for name, it in self._populations.items()
            if len(it) > FEWEST_OTHERS
        }
        if not found:
            raise IsoscapeError(
                f"{option('baseline', 'cemetery')} compares each individual with {FEWEST_OTHERS} "
                f"or more others of its site, and no site of {self.finds.table.name} has so many. "
                f"Give a table of local plants or animals, or pass {option('site_column', 'none')} "
                "if all are of one site."
            )
        return found

    def _left_out(self, site: NamedSite, who: frozenset[Individual]) -> frozenset[Individual]:
        is_few = len(self._populations[site.name]) <= _MOST_LEFT_OUT * len(who)
        return who if self.finds.asked.of_cemetery and is_few else frozenset()

    def _make_mapped(self, place: Site | None, km: float) -> tuple[LocalRule, Neighbourhood | None]:
        if not (place and self.landscape):
            return LocalRule(self.likelihood, [None] * len(self.likelihood.names)), None
        near = Neighbourhood(self.landscape, place, km)
        return LocalRule.of_map(near, of_animals=self.finds.asked.of_animals), near

    def _make_rules(
        self, site: str, place: Site | None, km: float, without: frozenset[Individual]
    ) -> SiteRules:
        mapped, near = (self._mapped if km == self.finds.km else self._make_mapped)(place, km)
        if not (scatter := self._scatter(site, without)):
            return SiteRules(mapped, mapped, near, 0)
        # The update was tested on the map as it is, and not as it is narrowed for animals.
        first = Updated(scatter, self.likelihood.quantities[0], near.mixture(0) if near else None)
        ours = LocalRule(self.likelihood, [first, *mapped.distributions[1:]])
        return SiteRules(ours, mapped, near, scatter.samples)

    def _scatter(self, site: str, without: Collection[Individual]) -> Scatter | None:
        quantity = self.likelihood.quantities[0]
        if site not in self.baselines:
            return None
        if not self.finds.asked.of_cemetery:
            return Scatter.of(self.baselines[site], quantity)
        others = [value for it, value in self._populations[site].items() if it not in without]
        return Scatter.of_most(np.array(others), quantity) if len(others) >= FEWEST_OTHERS else None

    def _bands(self, site: NamedSite) -> dict[str, Band | None]:
        bands: dict[str, Band | None] = {"by_baseline_2sd": None, "by_population": None}
        if (own := self.baselines.get(site.name)) is not None:
            bands["by_baseline_2sd"] = _around(own.mean(), 2 * own.std(ddof=1))
        if len(values := np.array([*self._populations[site.name].values()])) >= FEWEST_OTHERS:
            sd = max(robust_sd(values), self.likelihood.quantities[0].last_digit)
            bands["by_population"] = _around(np.median(values), POPULATION_SDS * sd)
        if self.finds.published:
            bands["by_range"] = self.finds.published.get(site.name)
        return bands


def _as_measured(quantities: Mapping[str, Quantity]) -> Likelihood:
    """With no map, one isotope's values are compared as they are."""
    return Likelihood(tuple(quantities), (Tissue(),), np.eye(1), tuple(quantities.values()))


def _around(middle: float, half: float) -> Band:
    return round(float(middle - half), TABLE_DECIMALS), round(float(middle + half), TABLE_DECIMALS)


def _inside(value: float, ends: Band | None) -> str | None:
    if ends is None or np.isnan(value):
        return None
    return COMPATIBLE if ends[0] <= value <= ends[1] else NOT_LOCAL
