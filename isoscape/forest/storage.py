"""`model.npz`: a forest as plain arrays and one JSON header. The manual gives the format."""

import json
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from isoscape.errors import IsoscapeError
from isoscape.forest.calibration import Calibration
from isoscape.forest.classes import ClassScores
from isoscape.forest.fitting import MOST_COVARIATES, MOST_SITES, MOST_TREES, ForestSettings
from isoscape.forest.kernel import LEAF, LINK_BITS, LINK_MASK, Trees
from isoscape.formats.layout import MODEL, MODEL_FORMAT
from isoscape.formats.manifest import check_stored, files_folder, listed
from isoscape.formats.older import Margins, has_margins, stored_isotope
from isoscape.isotopes import DEFAULT, Quantity, Stated, mapped_quantity
from isoscape.runtime.files import PathLike, refuse_to_replace, staged
from isoscape.runtime.storage.addresses import Address, Location, location
from isoscape.runtime.storage.copies import on_disk

DAMAGE = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError),
    *(SyntaxError, MemoryError, zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError),
)
"""What NumPy and zipfile may raise for a file with a wrong byte."""

Content = TypeVar("Content")


@dataclass(frozen=True, eq=False, repr=False)
class StoredForest:
    """All that a forest consists of."""

    covariates: tuple[str, ...]
    trees: Trees
    classes: Mapping[str, ClassScores]
    settings: ForestSettings
    importance: tuple[float, ...]
    """Each covariate's share of the impurity that the splits remove."""
    calibration: Calibration | Margins | None = None
    sites: np.ndarray | None = None
    """The training sites' `directions`, if their places are known."""
    isotope: Stated | None = DEFAULT.name
    """What it predicts; None for any numbers."""

    @property
    def quantity(self) -> Quantity:
        """What it predicts."""
        return mapped_quantity(self.isotope)


def write(path: Path, arrays: Mapping[str, Any], parse: Callable, *, overwrite: bool) -> None:
    """Write the arrays, and read them back with `parse` before the file takes its name."""
    if path.is_dir():
        raise IsoscapeError(f"{path} is a folder; give the model a file name, such as model.npz.")
    if not path.parent.is_dir():
        raise IsoscapeError(f"{path}: there is no folder {path.parent}; make it first.")
    refuse_to_replace(path, overwrite)
    with staged(path) as temporary:
        with temporary.open("wb") as file:
            np.savez(file, **arrays)
        read(temporary, parse)


def to_arrays(forest: StoredForest) -> dict[str, Any]:
    """The file's content. It does not follow the kernel's packing, which is free to change."""
    covariate = (forest.trees.codes >> LINK_BITS).astype(np.int16)
    header = {
        "covariates": forest.covariates,
        "classes": {
            name: {"codes": scores.codes.tolist(), "scores": scores.scores.tolist()}
            for name, scores in forest.classes.items()
        },
        "settings": asdict(forest.settings),
        "importance": forest.importance,
        "isotope": forest.isotope,
        "placed": forest.sites is not None,
        "calibration": forest.calibration and asdict(forest.calibration),
    }
    return {
        "format_version": np.array(MODEL_FORMAT),
        "header": np.array(json.dumps(header)),
        "roots": forest.trees.roots,
        "covariate": np.where(covariate == LEAF, np.int16(-1), covariate),
        "link": forest.trees.codes & LINK_MASK,
        "number": forest.trees.numbers,
        "ratios": forest.trees.ratios,
        **({} if forest.sites is None else {"sites": forest.sites}),
    }


def locate(place: "PathLike | Address") -> Location:
    """A model's file, from that or from its build's folder, if it is as the build wrote it."""
    if folder := files_folder(path := location(place)):
        check_stored(path := folder / MODEL)
    elif path.exists() and (entry := listed(path)):
        entry.check()
    return path


def read(path: Location, parse: Callable[[Mapping[str, np.ndarray]], Content]) -> Content:
    """What `parse` makes of a stored file. Nothing in the file is executed."""
    file = on_disk(path)
    try:
        with np.load(file, allow_pickle=False) as arrays:
            version = int(arrays["format_version"])
            if version <= MODEL_FORMAT:
                return parse(arrays)
    except FileNotFoundError:
        raise IsoscapeError(f"{path}: no such model file.") from None
    except PermissionError:
        raise IsoscapeError(f"{path} cannot be read; check its permissions.") from None
    except DAMAGE:
        raise IsoscapeError(f"{path} is not an isoscape model, or is damaged.") from None
    raise IsoscapeError(f"{path} has model format {version}; upgrade isoscape to open it.")


def from_arrays(arrays: Mapping[str, np.ndarray]) -> StoredForest:
    """The inverse of `to_arrays`."""
    header = json.loads(str(arrays["header"]))
    covariate = arrays["covariate"].astype(np.int64)
    trees = Trees(
        arrays["roots"].astype(np.uint32),
        (np.where(covariate < 0, LEAF, covariate) << LINK_BITS | arrays["link"]).astype(np.uint32),
        arrays["number"].astype(np.float32),
        arrays["ratios"].astype(np.float64),
    )
    classes = {
        name: ClassScores(np.array(it["codes"], np.float32), np.array(it["scores"], np.float32))
        for name, it in header["classes"].items()
    }
    sites = np.ascontiguousarray(arrays["sites"], np.float32) if "sites" in arrays else None
    if not _is_sound(trees, len(header["covariates"])):
        raise ValueError("inconsistent trees")
    if sites is not None and not (sites.ndim == 2 and len(sites) == 3 and sites.size):
        raise ValueError("inconsistent sites")
    settings, importance = ForestSettings(**header["settings"]), tuple(header["importance"])
    calibration = _calibration(header["calibration"])
    if isinstance(calibration, Calibration) and (sites is None) == header["placed"]:
        raise ValueError("lost sites")
    covariates, isotope = tuple(header["covariates"]), stored_isotope(header)
    return StoredForest(
        covariates, trees, classes, settings, importance, calibration, sites, isotope
    )


def _calibration(stored: Mapping[str, Any] | None) -> Calibration | Margins | None:
    if stored is None:
        return None
    fields: Any = {key: tuple(it) if isinstance(it, list) else it for key, it in stored.items()}
    return Margins(**fields) if has_margins(fields) else Calibration(**fields)


def _is_sound(trees: Trees, covariates: int) -> bool:
    """Whether paths end in their own tree's leaves, and never meet. The kernel checks no bounds."""
    covariate, link = trees.codes >> LINK_BITS, trees.codes & LINK_MASK
    splits = np.flatnonzero(covariate != LEAF)
    return bool(
        all(array.ndim == 1 and array.size for array in trees)
        and trees.codes.shape == trees.numbers.shape
        and len(trees.roots) <= MOST_TREES
        and len(trees.ratios) <= MOST_SITES
        and np.all(trees.roots < (ends := np.append(trees.roots[1:], len(trees.codes))))
        and trees.roots[0] == 0
        and np.isfinite(trees.numbers).all()
        and np.all(covariate[splits] < min(covariates, MOST_COVARIATES))
        and np.all(link[splits] > 1)
        and np.all(splits + link[splits] < np.repeat(ends, ends - trees.roots)[splits])
        and np.bincount(np.r_[splits + 1, splits + link[splits]]).max(initial=0) <= 1
        and np.all(link[covariate == LEAF] < len(trees.ratios))
    )
