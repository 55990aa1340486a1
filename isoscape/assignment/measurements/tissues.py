"""From a map's values to a tissue's: lines that are given, fitted or published."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from isoscape.errors import IsoscapeError, option
from isoscape.isotopes import HYDROGEN, OXYGEN, QUANTITIES, Quantity

AS_MAPPED = "as-mapped"
"""Says that a map is already on the tissue's scale."""
DRINKING_WATER = "drinking-water"
FITTED = "a line fitted"
FEWEST_STUDIES, FEWEST_IN_A_STUDY = 3, 3

_VSMOW_PER_VPDB, _VSMOW_AT_ZERO = 1.03092, 30.92
_DRUNK = "drinking water or mean annual rain"
_HUMAN = (
    "Our own choice. Individuals: the SD of 0.5 to 0.65 in British regions (Evans et al. 2012). "
    "Line: within the 95% error of 1 to 3.5 in water (Pollard et al. 2011)"
)


@dataclass(frozen=True)
class Tissue:
    """tissue = intercept + slope x map, with a scatter `sd` beyond the map's and the lab's.

    Parameters
    ----------
    intercept
        The tissue's value where the map is 0.
    slope
        The tissue's rise for each unit of the map.
    sd
        The scatter among individuals from one place.
    shared_sd
        The line's own error, which all individuals share, where the map is at `centre`.
    slope_sd
        The error of the slope, by which the line's error grows away from `centre`.
    centre
        The map's value at which the line is best known.
    averages_out
        Whether `sd` shrinks in a group's mean. One sample from each place cannot show that.
    source
        Where the numbers come from, for the report.
    """

    intercept: float = 0.0
    slope: float = 1.0
    sd: float = 0.0
    shared_sd: float = 0.0
    slope_sd: float = 0.0
    centre: float = 0.0
    averages_out: bool = True
    source: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        errors = self.sd, self.shared_sd, self.slope_sd
        finite = math.isfinite(self.intercept + self.slope + self.centre + sum(errors))
        if not (finite and self.slope > 0 and min(errors) >= 0):
            raise IsoscapeError(
                f"A tissue calibration needs a slope above 0 and an SD of 0 or more; got intercept "
                f"{self.intercept:g}, slope {self.slope:g} and SD {self.sd:g}."
            )

    def on_map(self, value: float, sd: float) -> tuple[float, float]:
        """A measurement and its error, scatter included, in the map's units.

        Parameters
        ----------
        value
            A measurement, in the tissue's units.
        sd
            Its own SD.
        """
        mapped = (value - self.intercept) / self.slope
        line = self.shared_sd, self.slope_sd * (mapped - self.centre)
        return mapped, math.hypot(sd, self.sd, *line) / self.slope

    def of_mean(self, count: int) -> "Tissue":
        """The calibration for the mean of individuals from one place.

        Parameters
        ----------
        count
            How many they are.
        """
        return replace(self, sd=self.sd / math.sqrt(count)) if self.averages_out else self

    @classmethod
    def fit(
        cls, values: ArrayLike, map_means: ArrayLike, map_sds: ArrayLike = 0, sds: ArrayLike = 0
    ) -> "Tissue":
        """Least squares on samples of known origin, weighted by their precision if all state it.

        The scatter is the part of the residuals' variance that `map_sds` and `sds` do not explain.
        The line is as uncertain as the number of places makes it, since the samples of one place
        share their errors, and few places widen every error by Student's t.

        Parameters
        ----------
        values
            The samples' measurements.
        map_means
            The map's mean at each origin.
        map_sds
            Its SD there.
        sds
            The measurements' own SDs.
        """
        columns = np.array(np.broadcast_arrays(values, map_means, map_sds, sds), float)
        if not np.isfinite(columns).all() or len(np.unique(columns[1])) < 3:
            raise IsoscapeError(
                "A tissue calibration needs three or more places with different map values, "
                "and no missing value."
            )
        return cls(**_fitted(columns))


def _fitted(columns: np.ndarray) -> dict[str, Any]:
    """The fields of `Tissue.fit`, whichever way the line slopes."""
    y, x, map_errors, errors = columns
    slope, intercept = np.polyfit(x, y, 1, w=1 / errors if errors.all() else None)
    residuals = y - intercept - slope * x
    places, place, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(place, residuals) / counts
    between = np.square(means).sum() / (len(places) - 2)
    widening = (scipy.special.stdtrit(len(places) - 2, 0.975) / scipy.special.ndtri(0.975)) ** 2
    of_map, of_laboratory = np.mean(np.square(slope * map_errors)), np.mean(np.square(errors))
    if repeats := len(y) - len(places):
        within = np.square(residuals - means[place]).sum() / repeats
        own, shared = within - of_laboratory, widening * between - within * np.mean(1 / counts)
        own, shared = own + min(shared, 0), shared - of_map
    else:
        own, shared = widening * between - of_map - of_laboratory, 0.0
    return {
        "intercept": float(intercept),
        "slope": float(slope),
        "sd": math.sqrt(max(own, 0)),
        "shared_sd": math.sqrt(max(shared, 0) + widening * between / len(places)),
        "slope_sd": math.sqrt(widening * between / (len(places) * places.var())),
        "centre": float(places.mean()),
        "averages_out": bool(repeats),
        "source": f"{FITTED} to {len(y):,} samples of known origin from {len(places):,} places",
    }


def named_studies(labels: ArrayLike) -> np.ndarray:
    """The labels with enough samples to tell a study's shift from their scatter, if enough have."""
    names, counts = np.unique(labels, return_counts=True)
    names = names[(names != "") & (counts >= FEWEST_IN_A_STUDY)]
    return names if len(names) >= FEWEST_STUDIES else names[:0]


def fit_across_studies(columns: np.ndarray, studies: np.ndarray) -> Tissue:
    """`Tissue.fit` on rows of its four arguments, with the error of the line in a new study.

    Species, seasons and laboratories shift a whole study, so its places are not independent. Each
    study is predicted by the line of the others, and few studies widen that error by Student's t.
    Samples of no study help to fit every line, and keep all their scatter.
    """
    pooled, (values, means) = Tissue.fit(*columns), columns[:2]
    members = [studies == it for it in named_studies(studies)]
    if not members or min(len({*means[~it]}) for it in members) < 3:
        return pooled

    def offset(line: dict[str, Any], rows: np.ndarray) -> float:
        return float(np.mean(values[rows] - line["intercept"] - line["slope"] * means[rows]))

    missed = [offset(_fitted(columns[:, ~it]), it) for it in members]
    between = (
        np.sqrt(np.mean(np.square(missed)))
        * scipy.special.stdtrit(len(members) - 1, 0.975)
        / scipy.special.ndtri(0.975)
    )
    shifts = sum(offset(vars(pooled), it) * it for it in members)
    within = _fitted(np.array([values - shifts, *columns[1:]]))
    source = f"{pooled.source} in {len(members):,} studies, allowing for how studies differ"
    shared_sd = math.hypot(within["shared_sd"], between)
    return replace(pooled, sd=within["sd"], shared_sd=shared_sd, source=source)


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
        if self.slope == 1:
            source = f"the scatter that the line of {self.citation} carries from enamel to water"
        return Tissue(self.intercept, self.slope, self.sd, self.shared_sd, source=source)

    def to_water(self, values: np.ndarray) -> np.ndarray:
        """The water that gives these values."""
        return (values - self.intercept) / self.slope


CONVERSIONS = {
    "enamel-carbonate-vpdb": Conversion(
        *(OXYGEN.label, "human enamel carbonate", "VPDB"),
        (48.634 / 1.590 - _VSMOW_AT_ZERO) / _VSMOW_PER_VPDB,
        1 / 1.590 / _VSMOW_PER_VPDB,
        *(0.6, 0.5, _DRUNK),
        "water = 1.590 carbonate - 48.634, with VSMOW = 1.03092 VPDB + 30.92",
        "Chenery et al. (2012) and Kim et al. (2015)",
        _HUMAN,
        "In the paper's abstract; the change of scale in other software's manual",
    ),
    "enamel-carbonate-vsmow": Conversion(
        *(
            OXYGEN.label,
            "human enamel carbonate",
            "VSMOW",
            48.634 / 1.590,
            1 / 1.590,
            0.6,
            0.5,
            _DRUNK,
        ),
        "water = 1.590 carbonate - 48.634",
        "Chenery et al. (2012)",
        _HUMAN,
        "In the paper's abstract",
    ),
    "enamel-phosphate": Conversion(
        *(
            OXYGEN.label,
            "human enamel phosphate",
            "VSMOW",
            33.72 / 1.54,
            1 / 1.54,
            0.6,
            0.5,
            _DRUNK,
        ),
        "water = 1.54 phosphate - 33.72",
        "Daux et al. (2008)",
        _HUMAN,
        "In other people's code; it agrees with the two equations of Chenery et al. (2012)",
    ),
    DRINKING_WATER: Conversion(
        *(OXYGEN.label, "drinking water", "VSMOW", 0.0, 1.0, 0.9835, 0.8196, _DRUNK),
        "for values that were converted from enamel to drinking water",
        "Chenery et al. (2012)",
        "That of enamel-carbonate-vpdb, carried through its line",
        "By arithmetic",
    ),
    "horse-phosphate": Conversion(
        *(OXYGEN.label, "horse phosphate", "VSMOW", 22.60, 0.713, 0.6, 1.71, _DRUNK),
        "phosphate = 0.713 water + 22.60",
        "Delgado Huertas et al. (1995)",
        "Individuals: our own choice, as for people. Line: the residual SD of 23 points",
        "Fitted again to the paper's data",
    ),
    "bird-phosphate": Conversion(
        *(
            OXYGEN.label,
            "bird bone phosphate",
            "VSMOW",
            24.222 / 1.119,
            1 / 1.119,
            0.6,
            0.6,
            _DRUNK,
        ),
        "water = 1.119 phosphate - 24.222",
        "Amiot et al. (2017)",
        "Our own choice, both",
        "In the paper's abstract",
    ),
    "duck-feather": Conversion(
        *(
            HYDROGEN.label,
            "dabbling duck feather",
            "VSMOW",
            -69.9,
            0.7,
            15,
            8,
            "growing-season rain",
        ),
        "feather = 0.7 water - 69.9",
        "Kusack et al. (2023)",
        "Our own choice, both",
        "In a public tutorial only; check the paper",
    ),
}
WATER_PER_ENAMEL = 1 / CONVERSIONS["enamel-carbonate-vpdb"].slope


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
    """The isotope that a column's name stands for, if it is one that tissues take from water."""
    return next((it.label for it in QUANTITIES if it.water and it.is_called(name)), None)


def as_tissue(
    name: str, given: Tissue | str | None, mapped: Quantity, lowest: float = 0.0
) -> Tissue:
    """The calibration that was stated for a map. A light isotope must have a statement.

    A map that does not say what it is of is taken for one if its `lowest` value is a delta.
    """
    if isinstance(given, Tissue):
        return given
    names = _conversions_of(mapped)
    seems_light = lowest < 0 and not re.search("nd|hf", name.casefold())
    if given is None and (mapped.water or seems_light):
        raise IsoscapeError(
            f"{name} differs between a tissue and the water or food on its map, so say how: "
            + tissue_choices(name, names)
        )
    if given is None or given == AS_MAPPED:
        return Tissue()
    if mapped.is_radiogenic:
        raise IsoscapeError(f"{given!r} is no tissue for {name}, which tissues take up unchanged.")
    if not names:
        raise IsoscapeError(
            f"{given!r} is no tissue for {name}: the named ones convert a map of oxygen or "
            f"hydrogen in water, and this map is of {mapped.with_units(mapped.label)}. Give "
            f"{AS_MAPPED}, or your own intercept, slope and SD."
        )
    if given not in names:
        raise IsoscapeError(
            f"{given!r} is no tissue for {name}; choose {', '.join(names)} or {AS_MAPPED}."
        )
    return CONVERSIONS[given].tissue


def tissue_choices(name: str, names: Iterable[str] = CONVERSIONS) -> str:
    """The ways to state a tissue, for a message."""
    lead = f"{stating(name, 'NAME')} with one of {', '.join(names)};"
    return (
        f"{lead if names else option('tissue') + ' with'} your own "
        f"intercept, slope and SD; samples of known origin in {option('calibrate')}; or "
        f"{stating(name, AS_MAPPED)} if the map is already on the tissue's scale."
    )


def _conversions_of(mapped: Quantity) -> list[str]:
    """Any may suit a map that no recipe describes, and whose name tells no isotope."""
    if mapped.water:
        return [key for key, it in CONVERSIONS.items() if it.isotope == mapped.label]
    return [] if mapped.code or mapped.ratio else [*CONVERSIONS]


def stating(name: str, choice: str) -> str:
    """How to choose a tissue, for a message."""
    return option("tissue", f"{name}={choice}", python=f"Isotope(..., tissue={choice!r})")
