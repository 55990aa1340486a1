"""The one error and the one warning that isoscape raises about users' input."""


class IsoscapeError(ValueError):
    """Input that cannot be used. The message names the file, the rule and the fix, on one line."""


class IsoscapeWarning(UserWarning):
    """Input that was used, but that deserves a second look."""
