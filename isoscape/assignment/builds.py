"""What a build's folder says of itself: its identity, its validation and its real samples."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from isoscape.assignment.rasters import Isotope, build_folder
from isoscape.assignment.specimens import STRONTIUM, Specimen
from isoscape.errors import IsoscapeError
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import local_path
from isoscape.sphere import arc_km, unit_vectors

SAME_PLACE_KM, ROUNDED_PLACE_KM, SAME_RATIO = 0.1, 2.0, 5.1e-6

_COLUMNS = ["lon", "lat", STRONTIUM, "n_samples", "survey", "credit"]


@dataclass(frozen=True, eq=False)
class MapRecord:
    """`name` tells the map from any other. A raster that is no build has no sites or metrics."""

    name: str
    sites: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_COLUMNS))
    metrics: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, isotope: Isotope, *, hashed: bool = True) -> Self:
        """The record of an isotope's map. `hashed` names a plain file by its checksum too."""
        source: Any = isotope.mean
        if hasattr(source, "dims"):
            return cls("an array given in Python")
        if (folder := build_folder(source)) is None:
            path = local_path(source)
            known = hashed and path.is_file()
            return cls(path.name + (f" (SHA-256 {checksum(path)[:12]})" if known else ""))
        try:
            item, metrics = (_read_json(folder / f"{it}.json") for it in ("item", "metrics"))
            recipe = item.get("properties", {}).get("isoscape:recipe", {})
            name = f"a build with the identifier {item['id']}" if "id" in item else "a build"
            return cls(name, _read_sites(folder, recipe), metrics, recipe)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise IsoscapeError(
                f"{folder}: its item.json, metrics.json or sites.csv is damaged or was edited; "
                "restore the file, or build the map again."
            ) from None

    def credits(self, *keys: str) -> list[str]:
        """The works that these parts of the recipe credit, without their licences."""
        found = _credits([self.recipe.get(key) for key in keys])
        return [*dict.fromkeys(it.partition(" Licence: ")[0].rstrip(".") for it in found)]

    def nearest(self, places: pd.DataFrame, count: int) -> pd.DataFrame:
        """The `count` nearest sites to each place, indexed by the place's position."""
        if not (count := min(count, len(self.sites))):
            return pd.DataFrame(columns=["km", *_COLUMNS])
        ranks = range(1, count + 1)
        chords, which = KDTree(unit_vectors(self.sites)).query(unit_vectors(places), ranks)
        found = self.sites.iloc[which.ravel()].set_axis(np.arange(len(places)).repeat(count))
        found.insert(0, "km", arc_km(chords.ravel()).round(2))
        return found

    def trained_on(self, specimen: Specimen) -> bool:
        """Whether a site has this very ratio, or lies at this place and pools several samples."""
        if not specimen.site or self.sites.empty:
            return False
        lon, lat = specimen.site
        near = self.sites[(self.sites["lat"] - lat).abs() < ROUNDED_PLACE_KM / 100]
        steps = unit_vectors(near) - unit_vectors(pd.DataFrame({"lon": [lon], "lat": [lat]}))
        km = arc_km(np.linalg.norm(steps, axis=1))
        same = (near[STRONTIUM] - specimen.values.get(STRONTIUM, np.nan)).abs() <= SAME_RATIO
        pooled = (near["n_samples"] > 1) & (km <= SAME_PLACE_KM)
        return bool((pooled | (same & (km <= ROUNDED_PLACE_KM))).any())


def _credits(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        if isinstance(credit := part.get("credit"), str):
            yield credit
        part = [*part.values()]
    for inner in part if isinstance(part, list) else ():
        yield from _credits(inner)


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _read_sites(folder: Path, recipe: dict[str, Any]) -> pd.DataFrame:
    if not (path := folder / "sites.csv").exists():
        return pd.DataFrame(columns=_COLUMNS)
    kinds = dict.fromkeys(_COLUMNS[:3], "float") | {"survey": "str", "credit": "str"}
    sites = pd.read_csv(path, usecols=_COLUMNS.__contains__, dtype=kinds)
    if "credit" not in sites:
        # Release 0.1.0 had one table of samples, and kept its credit in the recipe.
        table = recipe.get("samples", {})
        sites["survey"], sites["credit"] = table.get("path"), table.get("credit")
    return sites[_COLUMNS].fillna({"survey": "", "credit": ""})
