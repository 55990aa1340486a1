"""What the headings of a sediment table mean, in the spellings of fingR, FingerPro and MixSIAR."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

GROUPS = ("class", "group", "source", "sources", "samples", "source group", "land use", "type")
NAMES = ("sample name", "sample id", "sample", "name", "id", "code", "igsn")
TARGETS = ("target", "targets", "mixture", "mixtures", "mix", "sediment", "sediments", "spm")

POSITION = re.compile(r"(?i)(.*[\W_])?(depth|age|year|date|time)([\W_].*)?")
_LABEL = re.compile(
    r"(?i)(.*[\W_])?(id|lat|latitude|lon|long|longitude|easting|northing|elevation|altitude|"
    r"replicate|number)([\W_].*)?|no\.?|nr\.?|#|column \d+|unnamed.*"
)
_MEAN = re.compile(r"(?i)mean[_ .]?(.+)|(.+)[_ .]mean")
_SD = re.compile(r"(?i)sd[_ .]?(.+)|(.+)[_ .](?:sd|std|stdev|rmse|uncertainty|err|error)")
_CONTENT = re.compile(r"(?i)(?:mean_)?(?:cont_|conc[_ .]?)(.+)")

# Each isotope ratio, and the headings under which its element's concentration is found.
_ELEMENTS = {
    r"87sr\W?_?86sr|sr87\W?_?(sr)?86": ("Sr",),
    r"143nd\W?_?144nd|nd143\W?_?(nd)?144|(e|ε|eps|epsilon)\W?_?nd": ("Nd",),
    r"(d|δ|delta)\W?_?13c": ("TOC", "OC", "SOC", "Corg", "TC", "C"),
    r"(d|δ|delta)\W?_?15n": ("TN", "N"),
}


@dataclass(frozen=True)
class Headings:
    """The headings that hold each tracer's value, SD and concentration, and the count."""

    values: dict[str, str]
    sds: dict[str, str]
    contents: dict[str, str]
    content_sds: dict[str, str]
    count: str | None
    ignored: dict[str, str]


def sort_headings(headings: Sequence[str]) -> Headings:
    """Tell tracers from their SDs, their concentrations and the count of samples."""
    labels = [name for name in headings if POSITION.fullmatch(name) or _LABEL.fullmatch(name)]
    ignored = dict.fromkeys(labels, "its heading names a place, a time or a label; rename it")
    headings = [name for name in headings if name not in ignored]
    with_sd = {_stem(_SD, name) for name in headings} - {""}
    means = {name: stem for name in headings if (stem := _stem(_MEAN, name)) in with_sd}
    # A capital N is nitrogen, unless every tracer is marked as a mean.
    count = next((name for name in headings if name == "n" or (means and name == "N")), None)
    plain = [name for name in headings if name != count and not _SD.fullmatch(name)]
    tracers = {means.get(name, name): name for name in plain}
    contents = {stem: name for name in plain if (stem := _stem(_CONTENT, name)) in tracers}
    sds = {name[1:]: name for name in plain if count and name[0] == "D" and name[1:] in tracers}
    taken = {*contents.values(), *sds.values()}
    values = {tracer: name for tracer, name in tracers.items() if name not in taken}
    content_sds = {}
    for name in headings:
        stem = _stem(_SD, name)
        if stem and (tracer := with_unit(stem, values)):
            sds[tracer] = name
        elif (tracer := _stem(_CONTENT, stem)) in contents:
            content_sds[tracer] = name
        elif stem:
            ignored[name] = "its heading names an SD, but of no tracer; rename it"
    return Headings(values, sds, contents, content_sds, count, ignored)


def with_unit(stem: str, tracers: Iterable[str]) -> str | None:
    """Find the one tracer that is `stem`, perhaps with a unit after it: Al finds Al_mg.kg."""
    tracers = list(tracers)
    if stem in tracers:
        return stem
    pattern = re.compile(re.escape(stem) + r"([_ .(\[%].*)?", re.IGNORECASE)
    found = [name for name in tracers if pattern.fullmatch(name)]
    return found[0] if len(found) == 1 else None


def elements_of(tracer: str) -> tuple[str, ...]:
    """Give the usual headings of an isotope ratio's element, or nothing for another tracer."""
    for pattern, elements in _ELEMENTS.items():
        if re.match(rf"x?({pattern})(?![a-z0-9])", tracer.casefold()):
            return elements
    return ()


def element_column(tracer: str, tracers: Iterable[str]) -> str | None:
    """Find the concentration that belongs to an isotope ratio among the other tracers."""
    # C* is the colour's chroma, not carbon.
    others = [name for name in tracers if not elements_of(name) and "star" not in name.casefold()]
    return next(filter(None, (with_unit(stem, others) for stem in elements_of(tracer))), None)


def _stem(pattern: re.Pattern[str], heading: str) -> str:
    match = pattern.fullmatch(heading)
    return next(filter(None, match.groups())) if match else ""
