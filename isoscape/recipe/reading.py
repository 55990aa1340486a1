"""A recipe from its TOML file, with an error for its first fault."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from isoscape.errors import IsoscapeError
from isoscape.recipe.specs import WINDOWS_PATHS, Recipe
from isoscape.runtime.files import PathLike, local_path

_Spec = TypeVar("_Spec", bound=pydantic.BaseModel)


def read_recipe(path: PathLike) -> Recipe:
    """Read and validate a recipe file.

    Parameters
    ----------
    path
        A TOML file.

    Returns
    -------
    Recipe
        The recipe with its paths resolved, which every function takes in place of the file.

    Examples
    --------
    >>> isoscape.read_recipe("demo/inputs/recipe.toml").region.resolution
    1000.0
    """
    path = local_path(path)
    if not path.is_file():
        raise IsoscapeError(f"{path}: no such recipe file.")
    try:
        tables = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise IsoscapeError(f"{path} is not valid UTF-8 TOML: {error}") from None
    except tomllib.TOMLDecodeError as error:
        hint = f"; {WINDOWS_PATHS}" if re.search(r'= *"[^"\n]*\\', text) else ""
        if twice := re.search(r"(?ms)^\s*\[(samples|background)\].*^\s*\[\1\]", text):
            hint = f"; for several tables, head each with [[{twice[1]}]]"
        raise IsoscapeError(f"{path} is not valid UTF-8 TOML: {error}{hint}") from None
    return validate(Recipe, tables, str(path), path.parent)


def validate(spec: type[_Spec], values: Any, where: str, folder: Path = Path()) -> _Spec:
    """A recipe or one of its tables, with paths from `folder`, or an error for its first fault."""
    try:
        return spec.model_validate(values, context={"folder": folder})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(filter(None, map(str, first["loc"])))
        key = re.sub(r"\.\[\]\.(\d+)", lambda it: f"[{int(it[1]) + 1}]", key).removesuffix(".[]")
        rule = first["msg"].removeprefix("Value error, ").replace("Field required", "is missing")
        raise IsoscapeError(": ".join(filter(None, (where, key, rule)))) from None
