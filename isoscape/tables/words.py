"""A heading as whole words, whatever its punctuation, and phrases taken out of them."""

import re
from functools import cached_property

from isoscape.isotopes import GLUED_RATIOS
from isoscape.tables.cells import plain

_COLUMN_NUMBER = re.compile(r" \(column \d+\)$")
_POWER_OF_TEN = re.compile(
    r"(?i)(?:[x×*·] ?10 ?\^?\(?[-+]?|(?<!\d)10 ?(?:\^\(?[-+]?|-)|(?<![a-z\d])(?:x ?)?1?e[-+]?)"  # noqa: RUF001
    r"0?([3-7])(?!\d)|[x×*] ?1((?:,?0){3,7})(?!\d)"  # noqa: RUF001
)
_BEFORE_ERROR = "int|ext|prop|err|error|unc|pct|rel|abs"
_AFTER_ERROR = "err|error|int|ext|rel|abs|x2|2x"
_SPELLINGS = {
    r"(?i)</?su[pb]>": "",
    # A Symbol font, a wrong encoding or a wrong key leaves these for a sigma and a delta.
    r"(?<![^\W_])([123] ?)[ơϭϬбóδ](?![^\W_]| ?\d)": r"\1σ",  # noqa: RUF001
    r"(?:[ẟä]|^X\.)(?=(?:13C|15N|18O|34S|2H))": "δ",
    r"(?i)(?<![^\W_])u[\W_]*(?=k ?= ?[123])": "uncertainty ",
    r"\+ ?/? ?-": "±",
    r"%o\b": "‰",
    r"(?i)(?<![^\W\d_])s\.d\.": "SD.",
    r"(?i)^(l[ao][nt]\w*) ?\(?(?:''|\"|\u2032\u2032)\)?$": r"\1 sec",
    r"(?i)^(l[ao][nt]\w*) ?\(?['\u2032]\)?$": r"\1 min",
    # The sign belongs to the level in "CI 95%", and is the unit in "CI95 (%)".
    r"(?i)(?<![\dd])(68|90|95|99)(?:%|(?<!ci\d\d) %)": r"\1pc ",
    r"(?<=\d) ?[×*] ?|(?<=\w\w) ?[×*] ?(?=[23](?![^\W_]))": " x ",  # noqa: RUF001
    r"(?<=\b[LabCuv])\*": " star ",
    r"(?<=[A-Za-z][a-z]{2})(?=[A-Z])": " ",
    r"(?i)^(mean|sd|se|conc)(?=[dδ]?\d\d)": r"\1 ",
    **GLUED_RATIOS,
    rf"(?i)(?<![^\W_])({_BEFORE_ERROR})([123](?:s[de]?|σ)|s[de])(?![^\W_])": r"\1 \2",  # noqa: RUF001
    rf"(?i)(?<![^\W_])([123]?s[de])({_AFTER_ERROR})(?![^\W_])": r"\1 \2",
    r"(?i)(?<=[a-z])(?=(?:pp[mb]|pct|perc|conc|total)(?![^\W_]))|(?<=^wt)(?=[cn]$)": " ",
    r"(?i)(?<=[dδ]1[35])(?=to?([cn])(?![^\W_]))": r"\1 ",
    r"(?i)(?<=[dδ]13c)(?=[123]\d)(?!12)": " C",
    r"(?i)(?<=[dδ](?:13c|15n|18o|34s))(?=[a-z])": " ",
    # R and pandas number a repeated heading.
    r"(?i)(?<=s[de])\.+\d+$": "",
}


def split_words(heading: str) -> str:
    """The words and signs, in their own letter case, with one space between them.

    A power of ten, as in "×10⁻⁶", becomes the one word "1e6".
    """  # noqa: RUF002
    text = re.sub("[º˚]", "°", _COLUMN_NUMBER.sub("", heading))[:200]
    text = plain(re.sub("(?<=10)(?=[³⁴⁵⁶⁷])", "^", text))
    text = _POWER_OF_TEN.sub(lambda found: f" 1e{found[1] or found[2].count('0')} ", text)
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return " ".join(re.findall(r"[^\W_]+|[%‰±#∆]", text))


class Phrase:
    """A pattern that matches only whole words, in any letter case. It is compiled on first use."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\S)(?:{self.pattern})(?!\S)", re.IGNORECASE)

    def search(self, words: str, start: int = 0) -> re.Match[str] | None:
        """Its first match from a position on."""
        return self._compiled.search(words, start)

    def removed(self, words: str) -> str:
        """The words without any of its matches."""
        return self._compiled.sub("", words)


def without(words: str, found: re.Match[str]) -> str:
    """The words that are left beside a phrase."""
    return f"{words[: found.start()].strip()} {words[found.end() :].strip()}".strip()


def take(pattern: Phrase, words: str) -> tuple[re.Match[str] | None, str]:
    """The first such phrase, and the words that are left."""
    found = pattern.search(words)
    return found, without(words, found) if found else words
