"""The work of `assign`: each posterior in turn, with its raster, its regions and its figure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from isoscape.assignment.figures.captions import caption_of
from isoscape.assignment.figures.origins import OriginArtist
from isoscape.assignment.figures.ranges import draw_cemeteries
from isoscape.assignment.inference.posterior import Posterior, union
from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.summaries import Questions, Summariser, Summary, count_threads
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.measurements.specimens import Site, Specimen
from isoscape.assignment.reporting.assign_report import write_assignment_report
from isoscape.assignment.reporting.gis import (
    RegionFile,
    write_posterior,
    write_probabilities,
    write_qgis_project,
)
from isoscape.assignment.reporting.methods import assignment_paragraph, methods_section
from isoscape.export.cog import Bands
from isoscape.export.figures.saving import Gallery, Picture
from isoscape.runtime.files import file_stems
from isoscape.runtime.parallel import parallel_map
from isoscape.runtime.progress import Progress

MOST_PICTURES = 24
"""The report shows the maps of so many specimens, and of so many groups."""


@dataclass(frozen=True)
class Wishes:
    """How many specimens get files, which ones, the figures' format and the sites' names."""

    maps: int
    only: tuple[str, ...]
    figures: str | None
    sites: Mapping[Site, str]

    def include(self, name: str) -> bool:
        """Whether a specimen or a group may have a map."""
        return not self.only or name in self.only


class Run:
    """Works through the posteriors, and writes what is each one's own while it is at hand."""

    def __init__(
        self,
        folder: Path,
        regions: RegionFile,
        landscape: Landscape,
        questions: Questions,
        wishes: Wishes,
        workers: int | None,
        progress: Progress,
    ) -> None:
        self.folder, self.landscape, self.questions = folder, landscape, questions
        self._regions, self._wishes = regions, wishes
        self._workers, self._progress = workers, progress
        self._summariser = Summariser(landscape, questions, wishes.sites)
        self._artist = OriginArtist(landscape, questions)
        self._gallery = Gallery.for_print(folder, wishes.figures)
        self._pictures: list[Picture] = []

    def specimens(
        self, specimens: Sequence[Specimen], set_aside: Collection[Specimen]
    ) -> list[Summary]:
        """Each specimen's answers. Those that are `set_aside` take no part in a validation."""
        stems = file_stems([specimen.id for specimen in specimens])
        chosen = [specimen for specimen in specimens if self._wishes.include(specimen.id)]
        filed, shown = set(chosen[: self._wishes.maps]), self._shown(chosen)

        def one(at: int) -> tuple[Summary, Picture | None]:
            posterior = Posterior(self.landscape, specimen := specimens[at])
            answer = self._summariser.specimen(posterior, trained_on=specimen in set_aside)
            stem = f"posterior/{stems[at]}"
            return self._keep(posterior, answer, stem, specimen in filed, specimen in shown)

        return self._answers("Assigning", one, len(specimens))

    def joints(self, specimens: Sequence[Specimen]) -> list[Summary]:
        """Each group's answers about the origin that its members would share."""
        groups = _groups(specimens)
        shown = [name for name, *_ in groups if self._wishes.include(name)][:MOST_PICTURES]

        def one(at: int) -> tuple[Summary, Picture | None]:
            name, stem, members = groups[at]
            posterior = Posterior(self.landscape, members, independent=self.questions.independent)
            answer, filed = self._summariser.group(posterior, name), self._wishes.include(name)
            return self._keep(posterior, answer, f"joint/{stem}", filed, name in shown)

        return self._answers("Joint origins", one, len(groups))

    def unions(self, specimens: Sequence[Specimen]) -> dict[str, str]:
        """Write each group's union, and return the files by group."""
        groups = [group for group in _groups(specimens) if self._wishes.include(group[0])]

        def one(at: int) -> tuple[str, str]:
            name, stem, members = groups[at]
            file = f"union/{stem}.tif"
            bands = Bands(["Probability that any specimen comes from here"], tags={"ID": name})
            blocks = union(self.landscape, members)
            write_probabilities(self.folder / file, self.landscape, blocks, bands)
            return name, file

        return dict(self._each("Unions", one, len(groups)))

    def finish(
        self,
        result: Assignment,
        records: Sequence[IsotopeMap],
        answers: list[Summary],
        unions: dict[str, str],
    ) -> None:
        """Write the QGIS project, the figures of the sites and the report."""
        self._progress("Writing the report", 0, 1)
        mapped = [answer.summary for answer in answers if answer.summary["file"]]
        if mapped or unions:
            has_sites = "lon" in result.summary
            write_qgis_project(self.folder, mapped, unions, self.questions, has_sites=has_sites)
        km, report = self.questions.local_km, self.folder / "report.html"
        of_sites = draw_cemeteries(self._gallery, self.landscape, km, result.sites, result.summary)
        placed = not result.sites.empty
        paragraph = assignment_paragraph(self.landscape, records, self.questions, has_sites=placed)
        self._gallery.write_words((methods := methods_section(paragraph, records)).text)
        write_assignment_report(report, result, methods, of_sites, self._pictures)
        self._progress("Writing the report", 1, 1)

    def _shown(self, chosen: Sequence[Specimen]) -> set[Specimen]:
        """Where the report cannot show all, those who are not local come first."""

        def is_stranger(specimen: Specimen) -> bool:
            near = specimen.site and self._summariser.find_site(specimen.site).near
            return bool(near and near.cells and near.test(specimen).excluded_by)

        many = len(chosen) > MOST_PICTURES
        strangers = islice(filter(is_stranger, chosen if many else ()), MOST_PICTURES)
        return set(islice(dict.fromkeys(chain(strangers, chosen)), MOST_PICTURES))

    def _keep(
        self, posterior: Posterior, answer: Summary, stem: str, filed: bool, shown: bool
    ) -> tuple[Summary, Picture | None]:
        answer.summary["file"] = file = f"{stem}.tif" * filed
        if filed:
            write_posterior(self.folder / file, posterior, answer)
            self._regions.add(posterior, answer, file)
        draw = partial(self._artist.draw, posterior, answer)
        caption = caption_of(answer.summary, self.landscape)
        return answer, self._gallery.add(stem, draw, caption, shown=shown, filed=filed)

    def _answers(self, stage: str, work: Callable, count: int) -> list[Summary]:
        answers, pictures = zip(*self._each(stage, work, count), strict=True)
        self._pictures += filter(None, pictures)
        return list(answers)

    def _each(self, stage: str, work: Callable, count: int) -> list[Any]:
        return parallel_map(work, range(count), count_threads(self._workers), stage, self._progress)


def _groups(specimens: Sequence[Specimen]) -> list[tuple[str, str, list[Specimen]]]:
    """Each group's name, file stem and members. A specimen with an empty group is in none."""
    groups: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        if specimen.group:
            groups.setdefault(specimen.group, []).append(specimen)
    return list(zip(groups, file_stems([*groups]), groups.values(), strict=True))
