"""How long jobs tell their caller where they are. Computing itself never prints."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps of it that are done, and its steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""
