"""One set of results takes the place of another: all of it, or none.

Nothing is deleted on the way. Every step is a rename that can be undone, and the list of them is
on the disk before the first is made, so that a killed job's steps can be undone too.
"""

import filecmp
import itertools
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from isoscape.errors import IsoscapeError, WriteError
from isoscape.runtime.files import JSON_DAMAGE, write_text
from isoscape.runtime.output.record import ASSIGN_RECORD_NAME, RECORD_NAME, Record, is_within

UNFINISHED = ".unfinished"
NEW, OLD, JOURNAL = (f"{UNFINISHED}/{name}" for name in ("new", "old", "moves.json"))

# What GDAL, QGIS and SQLite keep beside a file, and would apply to the next one of its name.
_SIDECARS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", "-wal", "-shm", "-journal")


@dataclass
class Replacement:
    """The renames, as paths within `folder`: first all that makes way, then the new results."""

    folder: Path
    moves: list[tuple[str, str]] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    """The new names of files that may hold a user's work."""
    left: list[str] = field(default_factory=list)
    """Such files of the earlier run that are in no result's way, and stay."""
    _vacated: dict[str, str] = field(default_factory=dict)

    @classmethod
    def plan(
        cls, folder: Path, old: Record, new: Record, names: Collection[str], inputs: set[Path]
    ) -> "Replacement":
        """`names` are all that the job might write. Files in `inputs` stay where they are."""
        plan = cls(folder)
        for name in (*sorted(old.files), *sorted(new.files.keys() - old.files.keys())):
            path = folder / name
            if name not in new.files and path.resolve() in inputs:
                continue
            if not plan._is_there(name) or plan._is_dispensable(name, old):
                plan._move(name, f"{OLD}/{name}")
            elif name in new.files or name in names:
                plan.set_aside[name] = plan._free_name(name)
                plan._move(name, plan.set_aside[name])
            else:
                plan.left.append(name)
        plan._move(ASSIGN_RECORD_NAME, f"{OLD}/{ASSIGN_RECORD_NAME}")
        plan._move(RECORD_NAME, f"{OLD}/{RECORD_NAME}")
        plan.moves += [(f"{NEW}/{name}", name) for name in (*new.files, RECORD_NAME)]
        return plan

    def carry_out(self) -> None:
        """Make every move, or else put all back and raise."""
        shutil.rmtree(self.folder / OLD, ignore_errors=True)
        write_text(self.folder / JOURNAL, json.dumps(self.moves))
        try:
            for source, target in self.moves:
                _rename(self.folder, source, target)
            (self.folder / JOURNAL).unlink()
        except BaseException:
            undo_unfinished(self.folder)
            raise
        _remove_empty_folders(self.folder, [source for source, _ in self.moves])

    def _is_dispensable(self, name: str, old: Record) -> bool:
        path, successor = self.folder / name, self.folder / NEW / name
        # SQLite's log holds edits that have not reached the file itself yet.
        if (log := self.folder / f"{name}-wal").exists() and log.stat().st_size:
            return False
        try:
            same = successor.exists() and filecmp.cmp(path, successor, shallow=False)
            return same or old.vouches_for(self.folder, name)
        except OSError as error:
            raise _cannot_replace(path, error) from None

    def _is_there(self, name: str) -> bool:
        """On Windows and macOS, a file that makes way as "T1" is gone as "t1" too."""
        path, twin = self.folder / name, self._vacated.get(name.casefold())
        return path.exists() and not (twin and path.samefile(self.folder / twin))

    def _move(self, name: str, target: str) -> None:
        for ending in ("", *_SIDECARS):
            if self._is_there(source := name + ending):
                self.moves.append((source, target + ending))
                self._vacated[source.casefold()] = source

    def _free_name(self, name: str) -> str:
        def is_free(other: str) -> bool:
            places = (self.folder / f"{other}{ending}" for ending in ("", *_SIDECARS))
            return not any(map(Path.exists, (*places, self.folder / NEW / other)))

        return next(filter(is_free, _numbered(PurePosixPath(name))))


def undo_unfinished(folder: Path) -> None:
    """Put the earlier results back, if a replacement was begun and not finished."""
    if not (journal := folder / JOURNAL).exists():
        return
    moves = _read_journal(folder)
    for source, target in reversed(moves):
        if (folder / target).exists() and not (folder / source).exists():
            try:
                _rename(folder, target, source)
            except WriteError as error:
                raise WriteError(
                    f"{error} Until then, some of the earlier results wait in {folder / OLD}."
                ) from None
    journal.unlink()
    _remove_empty_folders(folder, [target for _, target in moves])


def _read_journal(folder: Path) -> list[tuple[str, str]]:
    with suppress(*JSON_DAMAGE):
        moves = [(source, target) for source, target in json.loads((folder / JOURNAL).read_bytes())]
        if all(is_within(folder, name) for move in moves for name in move):
            return moves
    raise IsoscapeError(
        f"{folder / JOURNAL} is damaged. Take what you need from {folder / OLD}, which holds "
        f"earlier results, and delete {folder / UNFINISHED}."
    )


def _rename(folder: Path, source: str, target: str) -> None:
    try:
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / source).replace(folder / target)
    except OSError as error:
        path = folder / (target if source.startswith(UNFINISHED) else source)
        raise _cannot_replace(path, error) from None


def _cannot_replace(path: Path, error: OSError) -> WriteError:
    close = "Close it in any program that has it open, such as Excel or QGIS"
    return WriteError(
        f"{path} could not be replaced ({error.strerror or error}). "
        f"{'Free some disk' if WriteError.is_full(error) else close}, and run the same command "
        "again; the finished work is kept."
    )


def _numbered(name: PurePosixPath) -> Iterator[str]:
    return (str(name.with_stem(f"{name.stem}.kept{number}")) for number in itertools.count(1))


def _remove_empty_folders(folder: Path, vacated: list[str]) -> None:
    for parent in {(folder / it).parent for it in vacated if not it.startswith(UNFINISHED)}:
        if parent != folder:
            with suppress(OSError):
                parent.rmdir()
