"""Which columns of a sediment table are tracers, and which their errors and concentrations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from isoscape.tables import Heading, heading_key, parse_heading
from isoscape.tables.notations import ELEMENTS, IsotopeRatio
from isoscape.tables.uncertainties import possible_owners

NOT_MEASURED = "its heading names a place, a time, a label or a grain size"

_MEAN = re.compile(r"(?i)(?:mean|average|avg)[_ .]?(.+)|(.+?)[_ .(]+(?:mean|average|avg)\)?")
_CONTENT = re.compile(r"(?i)(?:cont_|conc[_ .]?)(.+)")
_GLUED = re.compile(r"(?i)(mean|sd)(?=[^\W_])(.+)")
_ENDING = re.compile(r"(?i)(.*?[^\W_])([12]?(?:r?sd|sem?|(?:std?)?err(?:or)?|std?dev|unc|σ))")  # noqa: RUF001
_SYMBOLIC = re.compile(r"[use][_ .](?P<after>.+)|(?P<before>.+)[_ .]u|[uU]\((?P<within>.+)\)")
_STATISTICS = re.compile(
    r"min(?:imum)?|max(?:imum)?|median|var|q[123]|p\d\d|iqr|mad|range|lower|upper|flag|blank|"
    r"recovery|count|n"
)
_COUNTS = ("nsamples", "samplesize", "numberofsamples")
_MINERAL = {("N", "min"), ("C", "min"), ("P", "min")}
_COLOUR_INDICES = {"RI", "HI", "SI", "BI"}


@dataclass(frozen=True)
class Headings:
    """The headings that hold each tracer's value and concentration, and the count of samples.

    `errors` gives, for the heading of a value, those of its errors and what each says.
    """

    values: dict[str, str]
    contents: dict[str, str]
    errors: dict[str, dict[str, Heading]]
    count: str | None
    ignored: dict[str, str]


def sort_headings(headings: Sequence[str]) -> Headings:
    """Tell tracers from their errors, their concentrations, the count, and what is not measured."""
    said = {name: parse_heading(_spaced(name, headings)) for name in headings}
    is_error = [name for name in headings if said[name].error and not _is_tracer(name, headings)]
    plain = [name for name in headings if name not in is_error]
    owned = {name: _owner(name, said, plain) for name in is_error}
    errors: dict[str, dict[str, Heading]] = {}
    ignored = {}
    for name, (owner, heading) in owned.items():
        if owner is None:
            ignored[name] = "its heading names an error, but of no one tracer; rename it"
        elif heading.error and "interval" in heading.error.doubt:
            ignored[name] = "its heading names one end of an interval; give an SD in its place"
        else:
            errors.setdefault(owner, {})[name] = heading
    means = {name: stem for name in errors if (stem := _stem(_MEAN, name))}
    # A capital N is nitrogen, unless every tracer is marked as a mean.
    counts = (
        it for it in plain if it == "n" or (means and it == "N") or heading_key(it) in _COUNTS
    )
    count = next(counts, None)
    plain = [name for name in plain if name != count]
    ignored |= dict.fromkeys(_not_measured(plain, [*errors]), NOT_MEASURED)
    ignored |= _statistics(plain)
    tracers = {means.get(name, name): name for name in plain if name not in ignored}
    stems = {name: _stem(_CONTENT, _stem(_MEAN, name) or name) for name in tracers.values()}
    contents = {stem: name for name, stem in stems.items() if stem in tracers}
    values = {tracer: name for tracer, name in tracers.items() if name not in contents.values()}
    return Headings(values, contents, errors, count, ignored)


def are_means(headings: Sequence[str]) -> bool:
    """Tell whether some tracer is headed as a mean, beside its SD."""
    return any(tracer != heading for tracer, heading in sort_headings(headings).values.items())


def _spaced(name: str, headings: Sequence[str]) -> str:
    """Write MixSIAR's Meanx and SDx, FingerPro's Dx, AlSD and u_Al in whole words."""
    if "n" in headings and name[0] == "D" and name[1:] in headings:
        return f"{name[1:]} SD"
    if (ending := _ENDING.fullmatch(name)) and ending[1] in headings:
        return f"{ending[1]} {ending[2]}"
    if symbolic := _SYMBOLIC.fullmatch(name):
        tracer = symbolic["after"] or symbolic["before"] or symbolic["within"]
        # In lower case throughout, u_th may be a ratio of uranium.
        if tracer in headings and not tracer.islower():
            return f"{tracer} {'2SD' if name.startswith('U(') else 'SD'}"
    glued = _GLUED.fullmatch(name)
    partners = [f"{it}{glued[2]}".casefold() for it in ("", "mean", "sd")] if glued else []
    if glued and any(it != name and it.casefold() in partners for it in headings):
        return f"{glued[2]} {glued[1]}"
    for mean, sd in _shortened_pairs(headings) if glued else ():
        if name in (mean[0], sd[0]):
            return f"{mean[2]} {'mean' if name == mean[0] else 'SD'}"
    return name


def _shortened_pairs(headings: Sequence[str]) -> list[tuple[re.Match[str], re.Match[str]]]:
    """Pair simmr's meand13CPl with SDd13C, which names only the isotope, if no other mean fits."""
    glued = [found for name in headings if (found := _GLUED.fullmatch(name))]
    means, pairs = [it for it in glued if it[1].casefold() == "mean"], []
    for sd in (it for it in glued if it not in means and parse_heading(it[2]).isotope):
        if len(owners := [mean for mean in means if mean[2].startswith(sd[2])]) == 1:
            pairs.append((owners[0], sd))
    return pairs


def _is_tracer(name: str, headings: Sequence[str]) -> bool:
    """Whether a lone SE is selenium, beside FE and AL; or CI an index of colour, beside RI."""
    heading = parse_heading(name)
    if (
        heading.subject
        or heading.isotope
        or heading.words[0] not in ("se", "ci")
        or "(column" in name
    ):
        return False
    if heading.words[0] == "ci":
        return bool(_COLOUR_INDICES & {*headings})
    firsts = [it for other in headings if other != name for it in parse_heading(other).subject[:1]]
    symbols = [it for it in firsts if len(it) == 2 and it.capitalize() in ELEMENTS]
    return bool(symbols) and all(it.isupper() if name[0] == "S" else it.islower() for it in symbols)


def _owner(name: str, said: dict[str, Heading], plain: list[str]) -> tuple[str | None, Heading]:
    """The column whose error this is, and what the rest of its heading says."""
    heading = said[name]
    # By the letter first, so that the 2 of "C18:2 SD" is not taken for a multiple.
    for other in sorted(plain, key=len, reverse=True):
        if (rest := heading.text.removeprefix(other)) != heading.text and not rest[0].isalnum():
            remainder = parse_heading(rest.lower())
            if remainder.error and not remainder.subject and not remainder.isotope:
                return other, remainder
    spellings = {said[other].text: other for other in plain}
    found = [spellings[text] for text in possible_owners(heading, list(spellings))]
    before = list(said)[: list(said).index(name)]
    left = next((other for other in reversed(before) if other in plain), None)
    return left if left in found else found[0] if len(found) == 1 else None, heading


def _not_measured(headings: list[str], with_errors: list[str]) -> list[str]:
    """Y is yttrium and N nitrogen, except right beside an X or an E."""
    found = [name for name in headings if parse_heading(name).kind]
    bare = [name for name in headings if name not in with_errors]
    keys = [" ".join(parse_heading(name).words) for name in bare]
    for at in range(len(bare) - 1):
        if {*keys[at : at + 2]} in ({"x", "y"}, {"e", "n"}) and len(headings) - len(found) > 2:
            found += bare[at : at + 2 + (keys[at + 2 : at + 3] == ["z"])]
    return found


def _statistics(headings: list[str]) -> dict[str, str]:
    """The columns that describe another one, as Al_max does, and why they are no tracers."""
    parsed = [parse_heading(name) for name in headings]
    owners = {(it.isotope, it.subject): it.text for it in reversed(parsed)}
    found = {}
    for heading in parsed:
        words = heading.subject
        for word, rest in [(words[-1], words[:-1]), (words[0], words[1:])] if words else []:
            owner = owners.get((heading.isotope, rest)) if rest or heading.isotope else None
            # C_N and c_n are a ratio, and N_min is mineral nitrogen.
            is_other = word == "N" or (word == "n" and rest == ("c",)) or (*rest, word) in _MINERAL
            if owner and _STATISTICS.fullmatch(word.casefold()) and not is_other:
                found[heading.text] = f"its heading names a statistic of {owner}"
    return found


def isotope_of(tracer: str, tracers: Sequence[str] = ()) -> IsotopeRatio | None:
    """The ratio that a tracer is. Beside C12 or C15, a C13 is a chain of thirteen carbons."""
    heading = parse_heading(tracer)
    firsts = {parse_heading(other).words[:1] for other in tracers}
    is_chain = heading.words[:1] == ("c13",) and firsts & {("c11",), ("c12",), ("c15",), ("c16",)}
    return None if is_chain else heading.isotope


def elements_of(tracer: str) -> tuple[str, ...]:
    """Give the element that weights an isotope ratio, or nothing for another tracer."""
    isotope = isotope_of(tracer)
    return (isotope.below,) if isotope else ()


def _stem(pattern: re.Pattern[str], heading: str) -> str:
    match = pattern.fullmatch(heading)
    return next(filter(None, match.groups())) if match else ""
