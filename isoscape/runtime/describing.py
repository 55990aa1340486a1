"""The `repr` of a result: a line of facts, where a dataclass would print whole tables."""

from collections.abc import Collection, Iterable


def describe(value: object, *facts: str) -> str:
    """Such as "<Build: in out; 1,454 sites>". Empty facts are left out."""
    return f"<{type(value).__name__}: {'; '.join(filter(None, facts))}>"


def counted(items: Collection | int, noun: str) -> str:
    """Such as "1 site" or "1,454 sites"."""
    count = items if isinstance(items, int) else len(items)
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(ids: Iterable[str], most: int = 10) -> str:
    """The first few of many names."""
    every = [*map(repr, ids)]
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)
