"""Whose data a map rests on, and under which licences."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from isoscape.runtime.describing import counted

_TABLES = ("samples", "background", "geology", "covariates")
_LICENCE, _NEXT_CREDIT = " Licence: ", re.compile(r"\. (?:Dated by|For the background): ")


class Attribution(NamedTuple):
    """Whose data a layer shows, for its metadata and the print layout.

    Parameters
    ----------
    works
        The works to credit.
    licences
        Each credit that names a licence, in full.
    files
        The names of files that have no credit.
    limits
        What any of the licences forbids.
    """

    works: tuple[str, ...] = ()
    licences: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()

    @classmethod
    def of(cls, recipe: Mapping[str, Any], *tables: str) -> Self:
        """Of a build's data.

        Parameters
        ----------
        recipe
            The recipe, as the build stores it.
        *tables
            Some of its tables, such as "samples"; by default all.
        """
        works, licences, files, limits = [], [], [], []
        for source in _sources([recipe.get(key) for key in tables or _TABLES]):
            credits = _NEXT_CREDIT.split(source.get("credit") or "")
            works += [it.partition(_LICENCE)[0].rstrip(".") for it in credits]
            licences += [it.rstrip(".") for it in credits if _LICENCE in it]
            if not any(credits) and source.get("path"):
                files.append(PurePath(source["path"]).name)
            limits.append(source.get("restriction") or "")
        return cls(*map(_distinct, (works, licences, files, limits)))

    @classmethod
    def joined(cls, parts: Iterable["Attribution"]) -> Self:
        """Of a map that rests on several.

        Parameters
        ----------
        parts
            The credits of each.
        """
        return cls(*(_distinct(sum(field, ())) for field in zip(*parts, strict=True)))

    @property
    def rights(self) -> list[str]:
        """The works, and a line on the files that have no credit."""
        unknown = f"No credit or licence was given for {', '.join(self.files)}"
        return [*self.works, *[unknown] * bool(self.files)]

    @property
    def warnings(self) -> list[str]:
        """A sentence, without its full stop, on each limit."""
        return [f"A licence of the data sets a limit: {it}" for it in self.limits]

    @property
    def uncredited(self) -> list[str]:
        """How many files have no credit, for a page or a picture, which must not name them."""
        return [f"{counted(len(self.files), 'file')} with no stated credit"] * bool(self.files)

    def in_short(self, most: float = math.inf) -> str:
        """For the foot of a picture.

        Parameters
        ----------
        most
            To fit so many letters, works are cut short, but none is left out.
        """
        for longest in (None, 200, 100, 60, 40):
            works = [textwrap.shorten(it, longest or len(it), placeholder="…") for it in self.works]
            data = [f"Data: {'; '.join([*works, *self.uncredited])}"] * bool(self.rights)
            if len(text := ". ".join(["Made with isoscape", *self.warnings, *data]) + ".") <= most:
                break
        return text


def _sources(part: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(part, Mapping):
        if any(isinstance(part.get(key), str) for key in ("credit", "path")):
            yield part
        part = [*part.values()]
    for inner in part if isinstance(part, list | tuple) else ():
        yield from _sources(inner)


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
