"""Finding the column of concentrations that weights an isotope ratio."""

import re
from collections.abc import Sequence

from isoscape.tables import parse_heading
from isoscape.tables.notations import ELEMENT_NAMES, ELEMENTS

_ORGANIC_CARBON = {
    *("toc", "oc", "soc", "poc", "corg", "orgc", "organicc", "corganic", "orgcarbon", "cot"),
    *("organiccarbon", "soilorganiccarbon"),
}
_ORGANIC_MATTER = {"om", "som", "loi", "loi550", "organicmatter", "soilorganicmatter"}
_ALSO = {
    "C": {"tc", "ctot", *_ORGANIC_CARBON},
    "N": {"tn", "ntot", "ton", "norg", "pn", "tkn"},
    "S": {"ts", "stot"},
}
_AMOUNT = {
    "conc",
    "concentration",
    "cont",
    "content",
    "total",
    "tot",
    "amt",
    "amount",
    "bulk",
    "dw",
    "soil",
    "sediment",
    "icp",
    "xrf",
}
_ORGANIC = {"org", "organic", "om", *_ORGANIC_CARBON}
_CHAIN = re.compile(r"(?:n?c|fa)?([123]\d)")
_COMPOUNDS = {
    *("fa", "fame", "fatty", "alkane", "alkanes", "lignin", "carb", "carbonate", "inorg", "acid"),
    *("myristic", "palmitic", "stearic", "oleic", "arachidic", "behenic", "lignoceric"),
}
# The isotopes by which a mass spectrometer's columns name an element's concentration.
_MEASURED_MASSES = {"Sr": (86, 88), "Nd": (146,), "Pb": (208,), "Zn": (66,), "Cu": (63, 65)}
_OTHER_QUANTITIES = {
    *(symbol.casefold() for symbol in ELEMENTS),
    *ELEMENT_NAMES,
    *(name for names in _ALSO.values() for name in names),
    *("ratio", "star", "index", "ex", "xs", "excess", "ef", "unsupported", "supported", "activity"),
    *("log", "ln", "clr", "norm", "normalised", "normalized", "anomaly", "stock", "inventory"),
}


def concentration_columns(ratio: str, others: Sequence[str]) -> list[str]:
    """The columns that fit best: of the ratio's own compound, or else of its element."""
    heading = parse_heading(ratio)
    if heading.isotope is None:
        return []
    element, own = heading.isotope.below, _topic(ratio)
    topics = {name: _topic(name) for name in others if "bq" not in parse_heading(name).unit}
    names = {element.casefold(), *_ALSO.get(element, ())}
    names |= {name for name, symbol in ELEMENT_NAMES.items() if symbol == element}
    if element == "C" and _ORGANIC & {*own}:
        names = _ORGANIC_CARBON if any(map(is_organic, others)) else names
    tiers = [
        [name for name, topic in topics.items() if own and topic == own],
        [it for it, topic in topics.items() if own and topic[1:] == own and topic[0] in names],
    ]
    if chain := _chain(own):
        tiers.append([name for name, topic in topics.items() if _chain(topic) == chain])
    elif not _COMPOUNDS & {*own} or element not in ("C", "H"):
        tiers.append([name for name, topic in topics.items() if _is_amount(topic, names, element)])
        symbol, masses = element.casefold(), _MEASURED_MASSES.get(element, ())
        labels = {it for mass in masses for it in (f"{symbol}{mass}", f"{mass}{symbol}")}
        tiers.append([name for name, topic in topics.items() if "".join(topic) in labels])
    return next(filter(None, tiers), [])


def is_organic(name: str) -> bool:
    """Whether a heading names organic carbon or organic matter."""
    heading = parse_heading(name)
    return not heading.isotope and "".join(_topic(name)) in _ORGANIC_CARBON | _ORGANIC_MATTER


def _topic(name: str) -> tuple[str, ...]:
    return tuple(word for word in parse_heading(name).topic if word not in _AMOUNT)


def _chain(topic: tuple[str, ...]) -> tuple[str, ...]:
    """A compound's carbons and double bonds, as 18 and 1 from "FA C18:1"."""
    numbers = [word for word in topic if any(map(str.isdigit, word))]
    found = _CHAIN.fullmatch(numbers[0]) if numbers else None
    if not found or "ratio" in topic:
        return ()
    return found[1], *(word for word in numbers[1:] if word != "0")


def _is_amount(topic: tuple[str, ...], names: set[str], element: str) -> bool:
    """Sr, SrO and "Sr XRF" are amounts of strontium; Sr/Ca is not."""
    is_oxide = element not in ("C", "N") and re.fullmatch(rf"(?i){element}2?o\d?t?", "".join(topic))
    if "".join(topic) in names or is_oxide:
        return True
    if not topic or topic[0] not in names or len(topic[0]) == 1:
        return False
    return all(word.isalpha() and word not in _OTHER_QUANTITIES for word in topic[1:])
