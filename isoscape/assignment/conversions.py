"""Published conversions from water to tissues, and which isotopes need one."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from isoscape.assignment.specimens import STRONTIUM
from isoscape.assignment.tissue import Tissue
from isoscape.errors import IsoscapeError, option

AS_MAPPED = "as-mapped"
"""Says that a map is already on the tissue's scale."""

_LIGHT = {
    "d18O": "18.?o|o.?18|^[dδ].?18|oxy",
    "d2H": r"(?<!\d)2.?h(?![a-z])|(?<![a-z])h.?2(?!\d)|^(d|δ|delta).?d(?![a-z])|hydrogen|deuter",
}
_VSMOW_PER_VPDB, _VSMOW_AT_ZERO = 1.03092, 30.92
_DRUNK = "drinking water or mean annual rain"
_HUMAN = (
    "Our own choice. Individuals: the SD of 0.5 to 0.65 in British regions (Evans et al. 2012). "
    "Line: within the 95% error of 1 to 3.5 in water (Pollard et al. 2011)"
)


@dataclass(frozen=True)
class Conversion:
    """A line from water, in per mil VSMOW, to a tissue on its `scale`."""

    isotope: str
    material: str
    scale: str
    intercept: float
    slope: float
    sd: float
    shared_sd: float
    water: str
    published: str
    citation: str
    scatter: str
    checked: str

    @property
    def tissue(self) -> Tissue:
        """The calibration, with words for the report."""
        source = f"the line of {self.citation} for {self.material} on {self.scale}"
        source += f", which assumes {self.water}"
        return Tissue(self.intercept, self.slope, self.sd, self.shared_sd, source=source)

    def to_water(self, values: np.ndarray) -> np.ndarray:
        """The water that gives these values."""
        return (values - self.intercept) / self.slope


CONVERSIONS = {
    "enamel-carbonate-vpdb": Conversion(
        *("d18O", "human enamel carbonate", "VPDB"),
        (48.634 / 1.590 - _VSMOW_AT_ZERO) / _VSMOW_PER_VPDB,
        1 / 1.590 / _VSMOW_PER_VPDB,
        *(0.6, 0.5, _DRUNK),
        "water = 1.590 carbonate - 48.634, with VSMOW = 1.03092 VPDB + 30.92",
        "Chenery et al. (2012) and Kim et al. (2015)",
        _HUMAN,
        "In the paper's abstract; the change of scale in other software's manual",
    ),
    "enamel-carbonate-vsmow": Conversion(
        *("d18O", "human enamel carbonate", "VSMOW", 48.634 / 1.590, 1 / 1.590, 0.6, 0.5, _DRUNK),
        "water = 1.590 carbonate - 48.634",
        "Chenery et al. (2012)",
        _HUMAN,
        "In the paper's abstract",
    ),
    "enamel-phosphate": Conversion(
        *("d18O", "human enamel phosphate", "VSMOW", 33.72 / 1.54, 1 / 1.54, 0.6, 0.5, _DRUNK),
        "water = 1.54 phosphate - 33.72",
        "Daux et al. (2008)",
        _HUMAN,
        "In other people's code; it agrees with the two equations of Chenery et al. (2012)",
    ),
    "horse-phosphate": Conversion(
        *("d18O", "horse phosphate", "VSMOW", 22.60, 0.713, 0.6, 1.71, _DRUNK),
        "phosphate = 0.713 water + 22.60",
        "Delgado Huertas et al. (1995)",
        "Individuals: our own choice, as for people. Line: the residual SD of 23 points",
        "Fitted again to the paper's data",
    ),
    "bird-phosphate": Conversion(
        *("d18O", "bird bone phosphate", "VSMOW", 24.222 / 1.119, 1 / 1.119, 0.6, 0.6, _DRUNK),
        "water = 1.119 phosphate - 24.222",
        "Amiot et al. (2017)",
        "Our own choice, both",
        "In the paper's abstract",
    ),
    "duck-feather": Conversion(
        *("d2H", "dabbling duck feather", "VSMOW", -69.9, 0.7, 15, 8, "growing-season rain"),
        "feather = 0.7 water - 69.9",
        "Kusack et al. (2023)",
        "Our own choice, both",
        "In a public tutorial only; check the paper",
    ),
}


def tissues() -> pd.DataFrame:
    """The named conversions from a map of water to a tissue.

    Returns
    -------
    pandas.DataFrame
        A row for each ``name``: tissue = ``intercept`` + ``slope`` x water, the scatter ``sd``
        among individuals and the line's own ``shared_sd``, the ``water`` that it assumes, the
        ``published`` equation, its ``citation``, and how it was ``checked``.

    Examples
    --------
    >>> float(isoscape.tissues().set_index("name").at["enamel-phosphate", "slope"].round(3))
    0.649
    """
    return pd.DataFrame([{"name": name, **vars(it)} for name, it in CONVERSIONS.items()])


def name_of(tissue: Tissue) -> str | None:
    """The named conversion that a calibration is, if any."""
    return next((name for name, it in CONVERSIONS.items() if it.tissue == tissue), None)


def light_isotope(name: str) -> str | None:
    """Which of d18O and d2H a column's name stands for, if either."""
    plain = name.casefold().translate(str.maketrans("¹⁸²", "182"))
    return next((kind for kind, form in _LIGHT.items() if re.search(form, plain)), None)


def needs_tissue(name: str, lowest: float = 0.0) -> bool:
    """Whether a map is of a light isotope, by its name or by a `lowest` value that is a delta."""
    return bool(light_isotope(name)) or (lowest < 0 and not re.search("nd|hf", name.casefold()))


def as_tissue(name: str, given: Tissue | str | None, lowest: float = 0.0) -> Tissue:
    """The calibration that was stated for an isotope. A light one must have a statement."""
    if isinstance(given, Tissue):
        return given
    if given is None and needs_tissue(name, lowest):
        raise IsoscapeError(
            f"{name} differs between a tissue and the water or food on its map, so say how: "
            f"{stating(name, 'NAME')} with one of {_names(light_isotope(name))}; your own "
            f"intercept, slope and SD; samples of known origin in {option('calibrate')}; or "
            f"{stating(name, AS_MAPPED)} if the map is already on the tissue's scale."
        )
    if given is None or given == AS_MAPPED:
        return Tissue()
    if name == STRONTIUM:
        raise IsoscapeError(f"{given!r} is no tissue for {name}, which tissues take up unchanged.")
    if given not in CONVERSIONS or light_isotope(name) not in (None, CONVERSIONS[given].isotope):
        raise IsoscapeError(
            f"{given!r} is no tissue for {name}; choose {_names(light_isotope(name))} or "
            f"{AS_MAPPED}."
        )
    return CONVERSIONS[given].tissue


def _names(isotope: str | None) -> str:
    return ", ".join(key for key, it in CONVERSIONS.items() if isotope in (None, it.isotope))


def stating(name: str, choice: str) -> str:
    """How to choose a tissue, for a message."""
    return option("tissue", f"{name}={choice}", python=f"Isotope(..., tissue={choice!r})")
