"""The words of map legends, and the rocks that each stands for."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from isoscape.bedrock.legend_text import packaged_toml

FAMILIES = {
    "s": "sedimentary",
    "e": "sedimentary",
    "v": "igneous",
    "p": "igneous",
    "m": "metamorphic",
}
_PREFIXES = re.compile(
    "^(?:micro|leuco|mela|monzo|syeno|trachy|ortho|clino|gabbro|phono|tephri|quartz|sub|lith|bio)"
)


@dataclass(frozen=True)
class Term:
    entry: str
    glim: str
    weight: float = 1
    gives_way_to: tuple[str, ...] = ()
    silica: frozenset[int] = frozenset()

    @property
    def family(self) -> str:
        return FAMILIES[self.glim[0]]


@cache
def vocabulary() -> dict[str, Any]:
    tables = packaged_toml("lithologies.toml")
    entries = tables["entries"].items()
    words = {word: name for name, entry in entries for word in entry["words"].split()}
    return tables | {"words": words}


def rock_names() -> set[str]:
    """The rocks that a parameter table has to describe."""
    return {rock for entry in vocabulary()["entries"].values() for rock in entry["rocks"]}


def phrase_entry(words: list[str]) -> tuple[str | None, int]:
    for length in range(len(words), 0, -1):
        if entry := entry_of("_".join(words[:length])):
            return entry, length
    return None, 1


@lru_cache(maxsize=2**16)
def entry_of(word: str) -> str | None:
    """The entry for a word, its singular, its noun ("syenitic") or its stem ("leucogranite")."""
    if word in vocabulary()["silica"]:
        return None
    for stem in (word, _PREFIXES.sub("", word)):
        noun = re.sub("itic$", "ite", stem)
        for form in (stem, stem.removesuffix("s"), stem.removesuffix("es"), noun):
            if entry := vocabulary()["words"].get(form):
                return entry
    return None


def term_of(entry: str, weight: float = 1) -> Term:
    about = vocabulary()["entries"][entry]
    weight *= about.get("weight", 1)
    return Term(entry, about["class"], weight, tuple(about.get("gives_way_to", ())))
