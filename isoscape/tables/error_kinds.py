"""What kind of error a heading names: its statistic, its multiple and its unit."""

import re
from dataclasses import dataclass, replace
from statistics import NormalDist

from isoscape.tables.words import Phrase, take, without

_TIMES = r"(?:x?(?P<times>[123]|two) ?(?:x ?)?)?"
_AFTER = r"(?: ?x ?(?P<after>[23])| ?(?P<trailing>[23])x|(?P<mark>\d))?"
_SE = (
    r"s ?e ?m|s ?e|sdo?m|(?:std?|sd?|standard) ?err(?:or)?s?|erreur (?:type|standard)|"
    r"standardfehler|standaardfout|erro(?:r|re)? (?:standard|est[aá]ndar|padr[aã]o)"
)
_SD = (
    r"(?:std?|s|standard) ?dev(?:iation)?s?p?|stdv|std(?! (?:corr|norm))|s ?d|sigma|sig|σ|"  # noqa: RUF001
    r"[eé]cart type|stabw|(?:std|standard) ?abw(?:eichung)?|standaard(?:deviatie|afwijking)|"
    r"(?:desviaci[oó]n|desvio|deviazione|odchylenie) "
    r"(?:est[aá]ndar|t[ií]pica|padr[aã]o|standard\w*)"
)
_STATISTICS = {
    "RSD": Phrase(rf"{_TIMES}(?:r ?s ?d|rse|cv|coefficient of variation){_AFTER}"),
    "SE": Phrase(rf"{_TIMES}(?!se(?!\S))(?:{_SE}|σ ?m(?:ean)?){_AFTER}|(?P<lone>[123]) ?sm"),  # noqa: RUF001
    "SD": Phrase(rf"{_TIMES}(?:{_SD}){_AFTER}|x?(?P<lone>[123]) ?s"),
    # In "Se SD", the Se is selenium.
    "se": Phrase(rf"(?!^(?-i:Se)(?!\S)){_TIMES}se{_AFTER}"),
}
_CI = r"c ?i|conf(?:idence)?(?: ?(?:int(?:erval)?|limits?|level))?"
_LEVEL = r"(?P<level>68|90|95|99)"
_INTERVALS = (
    Phrase(rf"x?{_LEVEL}(?:pc| pct| percent)? ?(?:{_CI}|cl)"),
    Phrase(rf"(?:{_CI}) ?{_LEVEL}(?:pc)?"),
    Phrase(r"c ?i|confidence (?:interval|limits?)"),
)
_PERCENT_LEVEL = Phrase(rf"{_LEVEL}pc")
_COVERAGE = Phrase("k ?(?P<times>[123])")
_EXPANDED = Phrase("expanded")
_UNSTATED = Phrase(
    r"±|err(?:ors?|eur|ore|o)?|fehler|unc(?:ert(?:ainty|ainties)?)?|incertitude|precision|rmse|"
    r"reproducibility|plus ?minus"
)
_RELATIVE = Phrase("rel|relative")
_ABSOLUTE = Phrase("abs|absolute")
_DIGITS = Phrase(
    r"(?:in |on )?(?:the )?(?:last (?:2 |two )?)?(?:significant )?"
    r"(?:digits?|decimals?)(?: places?)?"
)
_POWER = Phrase(r"1e(?P<power>\d)|(?P<place>[4-7])th (?:digit|decimal)(?: place)?")
_BOUND = Phrase("lower|upper|low|high|lo|hi|min|max|lwr|upr")
_FILLERS = Phrase(
    "of|the|on|(?-i:in)|mean|int|ext|internal|external|analytical|measurement|measured|instrument(?:al)?|"
    "lab|run|ratio|value|prop|propagated"
)


@dataclass(frozen=True)
class ErrorKind:
    """How a column of errors is written. `times` is how many SDs or SEs it spans.

    `statistic` is "SD", "SE", "CI", or "" if the heading does not say. `doubt` is why it cannot be
    read unless the user says more.
    """

    statistic: str = ""
    times: float = 1
    relative: bool | None = None
    power: int = 0
    digits: bool = False
    doubt: str = ""

    def __str__(self) -> str:
        if self.statistic == "CI":
            return f"half of a {2 * NormalDist().cdf(self.times) - 1:.0%} interval"
        return (
            f"{self.times:g} {self.statistic}" if self.statistic else f"taken as {self.times:g} SD"
        )


def take_error(words: str) -> tuple[ErrorKind | None, str]:
    """The kind of error that some words name, and the other words."""
    kind, rest = _take_statistic(words)
    if kind is None and not _UNSTATED.search(words):
        return None, words
    level, rest = take(_PERCENT_LEVEL, rest)
    coverage, rest = take(_COVERAGE, rest)
    expanded, rest = take(_EXPANDED, rest)
    if kind is None:
        times = int(coverage["times"]) if coverage else 2 if expanded else 1
        kind = _interval(level) if level else ErrorKind(times=times)
    relative, rest = take(_RELATIVE, rest)
    absolute, rest = take(_ABSOLUTE, rest)
    power, rest = take(_POWER, rest)
    digits, rest = take(_DIGITS, rest)
    bound, rest = take(_BOUND, rest)
    kind = replace(
        kind,
        relative=True if relative else False if absolute else kind.relative,
        digits=bool(digits),
        power=int(power["power"] or power["place"]) if power else 0,
        doubt="it is one end of an interval" if bound else kind.doubt,
    )
    return kind, " ".join(_FILLERS.removed(_UNSTATED.removed(rest)).split())


def _take_statistic(words: str) -> tuple[ErrorKind | None, str]:
    interval = None
    for pattern in _INTERVALS:
        if not interval:
            interval, words = take(pattern, words)
    kinds = []
    for name, pattern in _STATISTICS.items():
        while found := pattern.search(words):
            words = without(words, found)
            kinds.append(_statistic(name.upper(), found.groupdict()))
    if not kinds:
        return (_interval(interval) if interval else None), words
    # In "Standard error (2 sigma)", one phrase gives the statistic and the other its multiple.
    kind = min(kinds, key=lambda kind: (not kind.relative, kind.statistic != "SE"))
    return replace(kind, times=max(kind.times for kind in kinds)), words


def _statistic(name: str, parts: dict[str, str | None]) -> ErrorKind:
    times = parts["times"] or parts["after"] or parts["trailing"] or parts.get("lone")
    unclear = not times and parts["mark"] in ("2", "3")
    return ErrorKind(
        name.removeprefix("R"),
        2 if (times or "").lower() == "two" else int(times or 1),
        relative=True if name == "RSD" else None,
        doubt="its last digit may be a multiple or a footnote" if unclear else "",
    )


def _interval(found: re.Match[str]) -> ErrorKind:
    level = int(found.groupdict().get("level") or 95)
    return ErrorKind("CI", NormalDist().inv_cdf(0.5 + level / 200))
