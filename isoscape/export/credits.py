"""Whose data a map rests on, and under which licences."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from isoscape.runtime.describing import counted

_TABLES = ("samples", "background", "geology", "covariates")
_LICENCE, _DATED = " Licence: ", ". Dated by: "


class Attribution(NamedTuple):
    """The `works` to credit, each credit that names `licences` in full, and `files` with none."""

    works: tuple[str, ...] = ()
    licences: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """What any of the licences forbids."""

    @classmethod
    def of(cls, recipe: Mapping[str, Any], *tables: str) -> Self:
        """For some tables of a stored recipe, such as "samples"; by default for all."""
        works, licences, files, limits = [], [], [], []
        for source in _sources([recipe.get(key) for key in tables or _TABLES]):
            credits = (source.get("credit") or "").split(_DATED)
            works += [it.partition(_LICENCE)[0].rstrip(".") for it in credits]
            licences += [it.rstrip(".") for it in credits if _LICENCE in it]
            if not any(credits) and source.get("path"):
                files.append(PurePath(source["path"]).name)
            limits.append(source.get("restriction") or "")
        return cls(*map(_distinct, (works, licences, files, limits)))

    @classmethod
    def joined(cls, parts: Iterable["Attribution"]) -> Self:
        """Of a map that rests on all of them."""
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

    def in_short(self, most: int = 600) -> str:
        """For the foot of a picture, in about so many letters at most."""
        unknown = [f"{counted(len(self.files), 'file')} with no stated credit"] * bool(self.files)
        data = [f"Data: {'; '.join([*self.works, *unknown])}"] * bool(self.rights)
        text = ". ".join(["Made with isoscape", *self.warnings, *data])
        return (
            f"{text}." if len(text) <= most else f"{text[:most].rpartition('; ')[0]}; and others."
        )


def _sources(part: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(part, Mapping):
        if any(isinstance(part.get(key), str) for key in ("credit", "path")):
            yield part
        part = [*part.values()]
    for inner in part if isinstance(part, list | tuple) else ():
        yield from _sources(inner)


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
