"""The hidden folder where a job's work waits until all of it is done."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from isoscape.errors import IsoscapeError
from isoscape.files import PathLike, output_folder, refuse_existing, write_text

_RESULTS, _KEPT, _MOVING = "results", "kept", "moving"


@dataclass(frozen=True)
class Workspace:
    """Results are written to `results`, and take their final names together in `publish`."""

    output: Path
    outputs: Sequence[str]
    root: Path

    @property
    def results(self) -> Path:
        """Where to write the results."""
        return self.root / _RESULTS

    def keep(self, fingerprint: str) -> Path:
        """A folder that outlives an interrupted run. Work under another fingerprint is deleted."""
        shutil.rmtree(self.results, ignore_errors=True)
        self.results.mkdir(parents=True, exist_ok=True)
        return only_subfolder(self.root / _KEPT, fingerprint)

    def require_space(self, needed: float) -> None:
        """Stop unless the disk can take this many bytes, counting the work that is kept."""
        kept = sum(file.stat().st_size for file in self.root.rglob("*") if file.is_file())
        if needed > (free := shutil.disk_usage(self.output).free + kept):
            raise IsoscapeError(
                f"{self.output}: this needs about {_size(needed)} of disk while it runs and "
                f"{_size(free)} is free; free some, or give a larger resolution or smaller bounds."
            )

    def publish(self) -> None:
        """Replace the earlier results, with what GDAL has cached about them, by the new ones."""
        write_text(self.root / _MOVING, "")
        for name in self.outputs:
            for stale in (name, f"{name}.aux.xml", f"{name}.ovr"):
                (self.output / stale).unlink(missing_ok=True)
        for name in self.outputs:
            if (self.results / name).exists():
                (self.results / name).replace(self.output / name)
        shutil.rmtree(self.root / _KEPT, ignore_errors=True)
        shutil.rmtree(self.root, ignore_errors=True)


@contextmanager
def open_workspace(
    output: PathLike, job: str, outputs: Sequence[str], *, overwrite: bool
) -> Iterator[Workspace]:
    """Hold the output folder for a job that writes the files named in `outputs`."""
    with output_folder(output, outputs, overwrite=True) as folder:
        root = folder.resolve() / f".unfinished-{job}"
        # A run that was killed while it moved its results leaves some of them behind.
        if not overwrite and not (root / _MOVING).exists():
            refuse_existing(folder, outputs)
        yield Workspace(folder, outputs, root)


def only_subfolder(parent: Path, name: str) -> Path:
    """`parent / name`, made if it is missing, with its sibling folders deleted."""
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    for other in parent.iterdir():
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
