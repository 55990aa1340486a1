"""The work of `assign`: each posterior in turn, with its raster, its regions and its figure."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from isoscape.assignment.figures.captions import caption_of
from isoscape.assignment.figures.origins import OriginArtist
from isoscape.assignment.figures.rivers import RiverArtist
from isoscape.assignment.inference.posterior import Posterior, union
from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.summaries import Questions, Summariser, Summary, count_threads
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.judge import Row
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import NOT_LOCAL
from isoscape.assignment.locality.series import MOST_TEETH
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.assignment.reporting.assign_report import write_assignment_report
from isoscape.assignment.reporting.gis import (
    RegionFile,
    write_posterior,
    write_probabilities,
)
from isoscape.assignment.reporting.methods import assignment_paragraph, methods_section
from isoscape.assignment.reporting.projects import write_origins_project
from isoscape.assignment.reporting.reaches import ReachFiles
from isoscape.assignment.reporting.verdict_sections import verdict_sections
from isoscape.export.cog import Bands
from isoscape.export.figures.saving import Gallery, Picture
from isoscape.runtime.files import file_stems
from isoscape.runtime.parallel import parallel_map
from isoscape.runtime.progress import Progress

MOST_PICTURES = 24
"""The report shows the maps of so many specimens, and of so many groups."""


@dataclass(frozen=True)
class Wishes:
    """How many specimens get files, which ones, and the figures' format."""

    maps: int
    only: tuple[str, ...]
    figures: str | None

    @property
    def pictures(self) -> int:
        """Of how many specimens the report shows the map."""
        return MOST_PICTURES if self.maps else 0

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
        judged: Judgement,
        questions: Questions,
        wishes: Wishes,
        workers: int | None,
        progress: Progress,
    ) -> None:
        self.folder, self.landscape, self.questions = folder, landscape, questions
        self._regions, self._wishes = regions, wishes
        self._workers, self._progress = workers, progress
        self._summariser = Summariser(landscape, questions, judged.judge)
        self._reaches = None
        if isinstance(landscape, RiverLandscape):
            self._reaches = ReachFiles(folder, regions, landscape, questions.probability)
        self._artist = (RiverArtist if self._reaches else OriginArtist)(landscape, questions)
        self._suffix = "csv" if self._reaches else "tif"
        self._gallery = Gallery.for_print(folder, wishes.figures)
        self._pictures: list[Picture] = []
        self._judged, self._specimens = judged, judged.finds.table.used
        self._filed, self._shown = _choose(judged, wishes)

    def specimens(self, set_aside: Collection[Specimen]) -> list[Summary]:
        """Each specimen's answers. Those that are `set_aside` take no part in a validation."""
        stems = file_stems([specimen.id for specimen in self._specimens])

        def one(at: int) -> tuple[Summary, Picture | None]:
            posterior = Posterior(self.landscape, specimen := self._specimens[at])
            verdicts = self._judged.rows[specimen]
            answer = self._summariser.specimen(
                posterior, verdicts, trained_on=specimen in set_aside
            )
            wanted = specimen in self._filed, specimen in self._shown
            return self._keep(posterior, answer, f"posterior/{stems[at]}", *wanted)

        return self._answers("Assigning", one, len(stems))

    def stays(self) -> dict[Specimen, Summary]:
        """The answers about each stay of an individual with several samples, by the stay's mean."""
        series = [stays for it, stays in self._judged.stays_of.items() if it.specimens[1:]]
        stays = [stay for each in series for stay in each]
        stems = file_stems(
            [f"{it.individual.name}-{at}" for each in series for at, it in enumerate(each, 1)]
        )

        def one(at: int) -> tuple[Summary, Picture | None]:
            posterior = Posterior(self.landscape, mean := stays[at].mean)
            answer = self._summariser.stay(posterior, stays[at])
            wanted = mean in self._filed, mean in self._shown
            return self._keep(posterior, answer, f"stays/{stems[at]}", *wanted)

        answers = self._answers("Mapping the stays", one, len(stays)) if stays else []
        return {stay.mean: answer for stay, answer in zip(stays, answers, strict=True)}

    def joints(self) -> list[Summary]:
        """Each group's answers about the origin that its members would share."""
        groups, judge = _groups(self._specimens), self._judged.judge
        shown = [name for name, *_ in groups if self._wishes.include(name)][:MOST_PICTURES]

        def one(at: int) -> tuple[Summary, Picture | None]:
            name, stem, members = groups[at]
            posterior = Posterior(self.landscape, members, independent=self.questions.independent)
            verdicts = judge.row(posterior.pooled, members, posterior.count)
            answer = self._summariser.group(
                posterior, name, [*map(self._judged.name_of, members)], verdicts
            )
            filed = self._wishes.include(name)
            return self._keep(posterior, answer, f"joint/{stem}", filed, name in shown)

        return self._answers("Joint origins", one, len(groups))

    def backdrop(self) -> None:
        """Write what the regions are drawn on, if that is a river."""
        if self._reaches:
            with self._regions.turn(self._regions.turns):
                self._reaches.river()

    def unions(self) -> dict[str, str]:
        """Write each group's union, and return the files by group."""
        groups = [group for group in _groups(self._specimens) if self._wishes.include(group[0])]

        def one(at: int) -> tuple[str, str]:
            name, stem, members = groups[at]
            file, blocks = f"union/{stem}.{self._suffix}", union(self.landscape, members)
            if self._reaches:
                self._reaches.union(file, name, blocks)
                return name, file
            bands = Bands(["Probability that any specimen comes from here"], tags={"ID": name})
            write_probabilities(
                self.folder / file, self.landscape, blocks, bands, self.questions.probability
            )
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
            about = self.questions, self.landscape, self._judged, records
            write_origins_project(self.folder, mapped, unions, *about)
        of_sites = verdict_sections(self._judged, self._gallery)
        paragraph = assignment_paragraph(self.landscape, records, self.questions, self._judged)
        self._gallery.write_words((methods := methods_section(paragraph, records)).text)
        write_assignment_report(
            self.folder / "report.html", result, methods, of_sites, self._pictures
        )
        self._progress("Writing the report", 1, 1)

    def _keep(
        self, posterior: Posterior, answer: Summary, stem: str, filed: bool, shown: bool
    ) -> tuple[Summary, Picture | None]:
        answer.summary["file"] = file = f"{stem}.{self._suffix}" * filed
        if filed and self._reaches:
            self._reaches.posterior(file, posterior, answer)
        elif filed:
            write_posterior(self.folder / file, posterior, answer, self.questions.probability)
            self._regions.add(posterior, answer, file)
        draw = partial(self._artist.draw, posterior, answer)
        caption = caption_of(answer.summary, self.landscape)
        return answer, self._gallery.add(stem, draw, caption, shown=shown, filed=filed)

    def _answers(self, stage: str, work: Callable, count: int) -> list[Summary]:
        answers, pictures = zip(*self._each(stage, work, count), strict=True)
        self._pictures += filter(None, pictures)
        return list(answers)

    def _each(self, stage: str, work: Callable, count: int) -> list[Any]:
        first = self._regions.turns

        def in_turn(at: int) -> Any:
            with self._regions.turn(first + at):
                return work(at)

        return parallel_map(
            in_turn, range(count), count_threads(self._workers), stage, self._progress
        )


def _choose(judged: Judgement, wishes: Wishes) -> tuple[set[Specimen], set[Specimen]]:
    """The specimens and the stays' means that get files, and those that the report shows.

    Newcomers come first. A series is mapped by its stays, and by its samples only if they are few.
    """
    shown, others = list[tuple[Specimen, Row]](), list[tuple[Specimen, Row]]()
    for individual, stays in judged.stays_of.items():
        is_wanted, is_series = wishes.include(individual.name), len(individual.specimens) > 1
        shown += [(it.mean, it.verdicts) for it in stays if is_series and is_wanted]
        for it in individual.specimens:
            if (it.id in wishes.only and it.id != individual.name) or (is_wanted and not is_series):
                shown.append((it, judged.rows[it]))
            elif is_wanted and len(individual.specimens) <= MOST_TEETH:
                others.append((it, judged.rows[it]))
    for pairs in (shown, others):
        pairs.sort(key=lambda pair: pair[1].get("local") != NOT_LOCAL)
    ranked = [it for it, _ in (*shown, *others)]
    return set(ranked[: wishes.maps]), set(ranked[: min(len(shown), wishes.pictures)])


def _groups(specimens: Sequence[Specimen]) -> list[tuple[str, str, list[Specimen]]]:
    """Each group's name, file stem and members. A specimen with an empty group is in none."""
    groups: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        if specimen.group:
            groups.setdefault(specimen.group, []).append(specimen)
    return list(zip(groups, file_stems([*groups]), groups.values(), strict=True))
