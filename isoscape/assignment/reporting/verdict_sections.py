"""The parts of a report that show the sites, the individuals and the counts."""

from functools import partial

import pandas as pd

from isoscape.assignment.figures.captions import RULE_NAMES, TO, number, span, symbol
from isoscape.assignment.figures.profiles import draw_profiles
from isoscape.assignment.figures.ranges import draw_cemeteries
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import NOT_LOCAL
from isoscape.assignment.reporting.verdict_findings import compared_rules
from isoscape.export.figures.saving import Gallery
from isoscape.export.html import Block, Listing, Section

MOST_ROWS = 2000


def verdict_sections(judged: Judgement, gallery: Gallery) -> list[Section]:
    """With their figures, which the gallery also saves."""
    sections = []
    if not judged.sites.empty:
        blocks: list[Block] = [*draw_cemeteries(gallery, judged), _sites(judged), *_rules(judged)]
        sections.append(Section("Find sites", blocks))
    if judged.finds.has_individuals:
        tables = [listing(_individuals(judged), "individuals"), listing(_stays(judged), "stays")]
        sections.append(Section("Individuals", [*draw_profiles(gallery, judged), *tables]))
    if not judged.counts.empty:
        shares = judged.counts.filter(["share", "lower95", "upper95"]).map(
            "{:.0%}".format, "ignore"
        )
        sections.append(Section("Counts", [listing(judged.counts.assign(**shares), "counts")]))
    return sections


def row_sections(dropped: pd.DataFrame, remarks: pd.DataFrame) -> list[Section]:
    """The table's rows that were not used, and those that deserve a look; if there are any."""
    parts = ("Rows not used", dropped, "dropped"), ("Rows to check", remarks, "remarks")
    return [Section(title, [listing(rows, stem)]) for title, rows, stem in parts if not rows.empty]


def listing(
    frame: pd.DataFrame, stem: str, number_format: str = "{:.3g}", most: int = MOST_ROWS
) -> Listing:
    """The first rows of a table that is whole in its CSV file."""
    rows = f"The first {most:,} rows" if len(frame) > most else "The rows"
    return Listing(frame[:most], f"{rows} of {stem}.csv", number_format, folded=len(frame) > 30)


def with_verdicts(shown: pd.DataFrame, rows: pd.DataFrame, judged: Judgement) -> pd.DataFrame:
    """A table with our verdict and the other rules', where there are any."""
    headings = {"local": "verdict", "local_p": "p-value"}
    headings |= {it: f"by the {RULE_NAMES[it]}" for it in compared_rules(judged)}
    verdicts = rows.filter(headings).dropna(axis="columns", how="all").rename(columns=headings)
    return shown.join(
        verdicts.map(lambda it: it if isinstance(it, str) else f"{it:.2g}", "ignore").fillna("")
    )


def _sites(judged: Judgement) -> Listing:
    sites = judged.sites[:MOST_ROWS]
    shown = sites.filter(
        [
            "site",
            "specimens",
            "compatible",
            "not_local",
            "individuals",
            "individuals_not_local",
            "moved",
            "baseline_samples",
        ]
    )
    shown = shown.rename(columns=lambda it: it.replace("_", " "))
    for at, name in enumerate(judged.likelihood.names):
        ranges = [span(judged.likelihood, at, row, TO) for row in sites.to_dict("records")]
        shown[f"95% range of {symbol(name)}"] = ranges
    if "pass_share" in sites:
        shown["share of the map that passes"] = sites["pass_share"].map("{:.0%}".format, "ignore")
    if "site_veiled" in sites:
        shown["marked as extrapolation"] = sites["site_veiled"].map({True: "YES", False: "no"})
    shown["nearest sample, km"] = sites["nearest_sample_km"]
    shown = shown.dropna(axis="columns", how="all")
    return Listing(shown, "The find sites, as in sites.csv", "{:,.0f}", folded=len(sites) > 30)


def _rules(judged: Judgement) -> list[Listing]:
    if not (others := compared_rules(judged)):
        return []
    rules = {"local": ("ours", "95"), **{it: (RULE_NAMES[it], "") for it in others}}
    out = judged.individuals[[*rules]].eq(NOT_LOCAL).groupby(judged.individuals["site"]).sum()
    digits = partial(number, judged.likelihood, 0)
    rows = [
        (
            site["site"],
            name,
            digits(low) + TO + digits(site[f"{rule}_upper{end}"]),
            out.at[site["site"], rule],
        )
        for site in judged.sites[: MOST_ROWS // len(rules)].to_dict("records")
        for rule, (name, end) in rules.items()
        if pd.notna(low := site[f"{rule}_lower{end}"])
    ]
    table = pd.DataFrame(rows, columns=["site", "rule", "range", "not local"])
    return [Listing(table, "Our range beside those of other rules", folded=len(rows) > 30)]


def _individuals(judged: Judgement) -> pd.DataFrame:
    each = judged.individuals[: MOST_ROWS + 1]
    shown = each[["individual", "site", "samples"]].assign(
        moved=each["moved"].map({True: "YES", False: "no"}).where(each["moved_p"].notna(), "")
    )
    shown["p-value of no move"] = each["moved_p"].map("{:.2g}".format, "ignore")
    return with_verdicts(shown, each, judged)


def _stays(judged: Judgement) -> pd.DataFrame:
    stays = judged.units[: MOST_ROWS + 1]
    means = stays[judged.likelihood.names[0]].map(partial(number, judged.likelihood, 0), "ignore")
    shown = stays[["individual", "stay", "first", "last", "samples"]].assign(mean=means)
    return with_verdicts(shown, stays, judged)
