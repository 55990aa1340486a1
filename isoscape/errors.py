"""The errors and the warning that isoscape raises, and how their messages name an option."""

import errno
from collections.abc import Callable
from typing import Self, TypeAlias

Spelling: TypeAlias = Callable[[str, object], str]

_spelling: Spelling | None = None


class IsoscapeError(ValueError):
    """Input that cannot be used. The message names the file, the rule and the fix, on one line."""


class WriteError(IsoscapeError, OSError):
    """A result that could not be written, as on a full disk or over a file that is open."""

    @staticmethod
    def is_full(error: OSError) -> bool:
        """Whether the system's error says that there is no room."""
        return error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)

    @classmethod
    def of(cls, name: str, cause: object = None) -> Self:
        """For libraries that do not pass the system's error on."""
        fix = "if the disk is full, free some and run it again"
        return cls(f"{name} could not be written; {fix}" + (f" ({cause})." if cause else "."))


class IsoscapeWarning(UserWarning):
    """Input that was used, but that deserves a second look."""


def option(name: str, value: object = None, *, python: str | None = None) -> str:
    """An option for a message: a keyword for a Python user, and a flag for a shell user.

    `python` is how to set it there, where that is not by a keyword of the same name.
    """
    if _spelling:
        return _spelling(name, value)
    return python or f"{name}={'...' if value is None else repr(value)}"


def spell_options_with(spelling: Spelling | None) -> None:
    """Choose how `option` spells in this process. None gives Python's keywords."""
    global _spelling
    _spelling = spelling


def option_spelling() -> Spelling | None:
    """The present choice, to hand on to another process."""
    return _spelling
