"""File names made of users' text, which any system can store."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_LONGEST_STEM_BYTES = 100
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def file_stems(names: Sequence[str]) -> list[str]:
    """A distinct file name for each name, on any system. A name that is already one is kept."""
    cleaned = [_cleaned(name) for name in names]
    stems, copies = [""] * len(names), Counter[str]()
    taken = set()
    for position in sorted(range(len(names)), key=lambda at: cleaned[at] != names[at]):
        if (key := cleaned[position].casefold()) not in taken:
            stems[position] = cleaned[position]
            taken.add(key)
    for position, stem in enumerate(cleaned):
        while not stems[position]:
            copies[stem.casefold()] += 1
            numbered = f"{stem}_{copies[stem.casefold()] + 1}"
            if numbered.casefold() not in taken:
                stems[position] = numbered
                taken.add(numbered.casefold())
    return stems


def _cleaned(name: str) -> str:
    stem = re.sub(r"[^\w. ()+-]|^[. ]|(?<=\.)\.", "_", unicodedata.normalize("NFC", name))
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").rstrip(". ") or "_"
    return f"_{stem}" if _DEVICES.match(stem) else stem
