"""The output of a job that writes one file."""

from pathlib import Path

from isoscape.errors import IsoscapeError, option
from isoscape.runtime.files import PathLike, local_path


def free_file(output: PathLike, *suffixes: str, overwrite: bool) -> Path:
    """Its path, in a folder that is there. An existing file is refused, unless to be replaced."""
    path = local_path(output)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise IsoscapeError(f"The output is one file that ends in {suffixes[0]}; {path} is not.")
    if path.exists() and not overwrite:
        raise IsoscapeError(
            f"{path} exists; choose another name, or pass {option('overwrite', True)}."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
