"""The errors and the warning that isoscape raises."""

import errno
from typing import Self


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
