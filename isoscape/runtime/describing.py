"""The `repr` of a result: a line of facts, where a dataclass would print whole tables."""

from collections.abc import Collection


def describe(value: object, *facts: str) -> str:
    """Such as "<Build: in out; 1,454 sites>". Empty facts are left out."""
    return f"<{type(value).__name__}: {'; '.join(filter(None, facts))}>"


def counted(items: Collection | int, noun: str) -> str:
    """Such as "1 site" or "1,454 sites"."""
    count = items if isinstance(items, int) else len(items)
    return f"{count:,} {noun}{'s' * (count != 1)}"
