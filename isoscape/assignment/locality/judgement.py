"""The verdicts on all the finds, as tables: by specimen, stay, individual, site and label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.locality.individuals import Individual
from isoscape.assignment.locality.judge import OTHER_RULES, Judge, Row
from isoscape.assignment.locality.rule import COMPATIBLE, DECIDED, NOT_LOCAL
from isoscape.assignment.locality.series import MOST_TEETH, split
from isoscape.assignment.locality.sites import in_turn
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.builds.cells import nearest_sites
from isoscape.builds.scores import is_for_same_survey
from isoscape.isotopes import TABLE_DECIMALS
from isoscape.tables.roles import merge_rows, with_own_columns

TABLES: tuple[str, ...] = ("sites", "individuals", "stays", "counts", "baseline")
UNKNOWN = "unknown"


class Stay(NamedTuple):
    """Some samples in a row that may all be from one place, as one specimen, and its verdicts."""

    individual: Individual
    samples: slice
    mean: Specimen
    verdicts: Row
    odd_tooth: Specimen | None = None
    """The one that makes it not local, where its mean would pass."""

    @property
    def members(self) -> tuple[Specimen, ...]:
        """Its samples."""
        return self.individual.specimens[self.samples]


class Judgement:
    """`record` is the first isotope's map, if there is one."""

    def __init__(self, judge: Judge, record: IsotopeMap | None) -> None:
        self.judge, self.finds, self.likelihood = judge, judge.finds, judge.likelihood
        self.real = record.sites if record else pd.DataFrame()
        self.is_of_same_survey = bool(record and is_for_same_survey(record.metrics))
        nearby = sorted(self.finds.table.used, key=lambda it: in_turn(it.site))
        self.rows = {it: judge.row(it) for it in nearby}
        self.moved_p: dict[Individual, float] = {}
        self.stays_of = {it: [*self._stays(it)] for it in self.finds.individuals}
        self.all_stays = [stay for stays in self.stays_of.values() for stay in stays]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those of `TABLES`, as they are written. Any may be empty."""
        tables = dict.fromkeys(TABLES, pd.DataFrame())
        tables |= {"sites": self.sites, "counts": self.counts}
        if self.finds.has_individuals:
            stays = self.units.drop(columns=["id", "lon", "lat"], errors="ignore")
            tables["individuals"] = self.with_own(self.individuals, by_individual=True)
            tables["stays"] = stays.rename(columns={self.likelihood.names[0]: "mean"})
        return tables | {"baseline": self.finds.baseline.table()}

    def verdicts(self) -> pd.DataFrame:
        """A row for each specimen."""
        rows = [
            {"id": it.id, "row": it.row, "site": self.judge.individual_of[it].site.name}
            | measurements(it, self.likelihood.names)
            | self.rows[it]
            for it in self.finds.table.used
        ]
        return self.with_own(pd.DataFrame(rows).drop(columns="find_site", errors="ignore"))

    def name_of(self, specimen: Specimen) -> str:
        """Its id, with its tooth or step if the id is that of a whole individual."""
        it = self.judge.individual_of[specimen]
        if specimen.id != it.name or len(it.specimens) == 1:
            return specimen.id
        return f"{specimen.id}, {it.steps[it.specimens.index(specimen)]}"

    def with_own(self, results: pd.DataFrame, *, by_individual: bool = False) -> pd.DataFrame:
        """With the user's other columns, but for any that only repeats the result of its name."""
        table = self.finds.table
        own = table.details.reindex([it.row for it in table.used], fill_value="").reset_index(
            drop=True
        )
        if by_individual:
            numbers = {it: at for at, it in enumerate(self.finds.individuals)}
            own = merge_rows(
                own, pd.Series([numbers[self.judge.individual_of[it]] for it in table.used])
            )
            own = own.loc[:, own.ne("").any()]
        elif table.sheets[1:]:
            # A row's number is then only a key, so its place stands for it.
            results = results.assign(row=results["row"].map(table.place))
        same = [
            it
            for it in own
            if it.casefold() in results and own[it].tolist() == results[it.casefold()].tolist()
        ]
        return with_own_columns(results, own.drop(columns=same))

    @cached_property
    def units(self) -> pd.DataFrame:
        """A row for each of `all_stays`. A specimen that stands alone is one stay."""
        rows = []
        for stays in self.stays_of.values():
            for number, (it, samples, mean, verdicts, _) in enumerate(stays, start=1):
                steps = it.steps[samples]
                row: Row = {
                    "id": mean.id,
                    "individual": it.name,
                    "site": it.site.name,
                    "stay": number,
                }
                row |= {"first": steps[0], "last": steps[-1], "samples": len(steps)}
                rows.append(row | measurements(mean, self.likelihood.names) | verdicts)
        units = pd.DataFrame(rows).drop(columns="find_site", errors="ignore")
        return units if "local" in units else units.assign(local=None, local_p=np.nan)

    @cached_property
    def individuals(self) -> pd.DataFrame:
        """An individual is not local if any of its stays is not."""
        rows, rules = [], [it for it in OTHER_RULES if it in self.units]
        for it, stays in self.stays_of.items():
            row: Row = {"individual": it.name, "site": it.site.name, "samples": len(it.specimens)}
            row["local"] = _worst([stay.verdicts.get("local") for stay in stays])
            row["local_p"] = np.fmin.reduce(
                [stay.verdicts.get("local_p", np.nan) for stay in stays]
            )
            row |= {"moved": len(stays) > 1, "moved_p": self.moved_p[it], "stays": len(stays)}
            rows.append(
                row | {name: _worst([stay.verdicts.get(name) for stay in stays]) for name in rules}
            )
        return pd.DataFrame(rows)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each site that was judged, with the ranges at its first specimen's place."""
        judged = pd.DataFrame([row for it in self.finds.table.used if (row := self.rows[it])])
        if judged.empty:
            return judged
        named, people = self.finds.site_named, self.individuals.groupby("site")
        found = []
        for name, rows in judged.groupby("find_site", sort=False):
            site, (lon, lat) = named[name], named[name].place or (np.nan, np.nan)
            rules = self.judge.rules(site)
            row = {"site": name, "lon": lon, "lat": lat, "specimens": len(rows)}
            row |= {
                "compatible": rows["local"].eq(COMPATIBLE).sum(),
                "not_local": rows["local"].eq(NOT_LOCAL).sum(),
            }
            if self.finds.has_individuals:
                each = people.get_group(name)
                row |= {
                    "individuals": len(each),
                    "individuals_not_local": each["local"].eq(NOT_LOCAL).sum(),
                }
                row["moved"] = each["moved"].sum()
            row |= self.judge.describe(rules) | rows.filter(["pass_share"]).min().to_dict()
            bands = {
                "by_map": rules.mapped.ranges()[[0, -1]].round(TABLE_DECIMALS),
                **self.judge.bands[name],
            }
            for rule, ends in bands.items():
                row[f"{rule}_lower"], row[f"{rule}_upper"] = (
                    (np.nan, np.nan) if ends is None else ends
                )
            found.append(row)
        sites = pd.DataFrame(found)
        placed = sites.dropna(subset="lon")
        nearest = nearest_sites(self.real, placed, min(len(placed), 1))["km"].astype(float)
        return sites.assign(nearest_sample_km=nearest.set_axis(placed.index[: len(nearest)]))

    @cached_property
    def counts(self) -> pd.DataFrame:
        """For each label, the share of individuals that is not local, with its 95% interval."""
        found = []
        for heading, cells in self.finds.labels.items():
            labels, groups = cells.to_dict(), defaultdict[str, list](list)
            for stays in self.stays_of.values():
                # A label that only some of an individual's rows state is the individual's.
                pairs = [
                    (labels[one], it.verdicts.get("local")) for it in stays for one in it.members
                ]
                for label in {label for label, _ in pairs} - {""} or {""}:
                    groups[label].append(_worst([it for own, it in pairs if own in (label, "")]))
            for label in sorted(groups, key=lambda it: (not it, len(it) * it.isdigit(), it)):
                found.append({heading: label or UNKNOWN} | _share(groups[label]))
        counts = pd.DataFrame(found)
        return counts[sorted(counts, key=lambda it: it not in self.finds.labels)]

    @property
    def points(self) -> pd.DataFrame:
        """`units`, with an odd tooth's values in place of its stay's, and with short names."""
        rows = [
            measurements(it.odd_tooth or it.mean, self.likelihood.names) | {"id": self._label(it)}
            for it in self.all_stays
        ]
        return self.units.assign(**pd.DataFrame(rows))

    def _label(self, stay: Stay) -> str:
        if stay.odd_tooth:
            return self.name_of(stay.odd_tooth)
        return stay.individual.name if stay.members[1:] else stay.mean.id

    def _stays(self, individual: Individual) -> Iterator[Stay]:
        name, specimens = self.likelihood.names[0], individual.specimens
        if len(specimens) == 1:
            self.moved_p[individual] = np.nan
            yield Stay(
                individual,
                slice(1),
                replace(specimens[0], id=individual.name),
                self.rows[specimens[0]],
            )
            return
        at = [position for position, it in enumerate(specimens) if name in it.values]
        values, sds = (
            [getattr(specimens[it], kind).get(name, 0.0) for it in at] for kind in ("values", "sds")
        )
        edges, self.moved_p[individual] = split(
            np.array(values), np.array(sds), self.likelihood.quantities[0]
        )
        for start, end in pairwise([0, *(at[it] for it in edges[1:-1]), len(specimens)]):
            steps = " to ".join(dict.fromkeys([individual.steps[start], individual.steps[end - 1]]))
            mean = _mean(individual.name + f", {steps}" * (len(edges) > 2), specimens[start:end])
            verdicts = self.judge.row(mean, specimens[start:end])
            stay = Stay(individual, slice(start, end), mean, verdicts)
            yield self._by_its_teeth(stay) if verdicts and len(specimens) <= MOST_TEETH else stay

    def _by_its_teeth(self, stay: Stay) -> Stay:
        """A second tooth must not hide what the first shows, nor double the false alarms."""
        rows, verdicts = [self.rows[it] for it in stay.members], dict(stay.verdicts)
        verdicts |= {
            rule: NOT_LOCAL for it in rows for rule in OTHER_RULES[1:] if it.get(rule) == NOT_LOCAL
        }
        worst = int(np.nan_to_num([it["local_p"] for it in rows], nan=1).argmin())
        p = 1 - (1 - rows[worst]["local_p"]) ** len(rows)
        if verdicts["local"] == NOT_LOCAL or not p < SIGNIFICANCE:
            return stay._replace(verdicts=verdicts)
        taken = (
            it for it in verdicts if it.endswith(("local", "local_p", "excluded_by", "by_map"))
        )
        verdicts |= {it: rows[worst][it] for it in taken} | {"local_p": p}
        return stay._replace(verdicts=verdicts, odd_tooth=stay.members[worst])


def measurements(specimen: Specimen, names: Sequence[str]) -> Row:
    """A specimen's values and their SDs, as columns."""
    row = {}
    for position, name in enumerate(names):
        row[name] = specimen.values.get(name, np.nan)
        row[f"{name}_sd" if position else "sd"] = specimen.sds.get(name, np.nan)
    return row


def _mean(name: str, specimens: Sequence[Specimen]) -> Specimen:
    """Only the laboratory's errors average out, since the samples are of one body."""
    values, sds = (
        pd.DataFrame([getattr(it, kind) for it in specimens]) for kind in ("values", "sds")
    )
    errors = np.sqrt(np.square(sds).mean() / values.count()).dropna()
    first = specimens[0]
    return Specimen(
        name,
        values.mean().round(TABLE_DECIMALS).to_dict(),
        errors.to_dict(),
        first.site,
        row=first.row,
    )


def _worst(verdicts: Sequence[str | None]) -> str | None:
    """Not local if any is; else no verdict if any has none."""
    return min(verdicts, key=lambda it: (it != NOT_LOCAL, it == COMPATIBLE))


def _share(verdicts: Sequence[str | None]) -> Row:
    """Clopper and Pearson's interval."""
    tested, out = sum(it in DECIDED for it in verdicts), verdicts.count(NOT_LOCAL)
    low = scipy.special.betaincinv(out, tested - out + 1, SIGNIFICANCE / 2) if out else 0.0
    high = (
        scipy.special.betaincinv(out + 1, tested - out, 1 - SIGNIFICANCE / 2)
        if out < tested
        else 1.0
    )
    share = {"share": out / tested, "lower95": low, "upper95": high} if tested else {}
    return {"tested": tested, "not_local": out, "no_verdict": len(verdicts) - tested} | share
