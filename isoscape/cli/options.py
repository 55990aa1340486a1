"""Options that several commands share, declared once, and their spelling in messages."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

from isoscape.errors import IsoscapeError


def flag(name: str, value: object) -> str:
    """An option as it is typed in a shell. See `isoscape.errors.option`."""
    spelt = "-o" if name == "output" else f"--{name.replace('_', '-')}"
    return spelt if value is None or value is True else f"{spelt} {value}"


def numbers(option: str, form: str, text: str, *counts: int) -> list[Any]:
    """The numbers between an option's commas. With `counts`, there must be that many."""
    with suppress(ValueError):
        found = [float(part) for part in text.split(",")]
        if len(found) in (counts or [len(found)]):
            return found
    raise IsoscapeError(f"{option} takes {form}, with decimal points; got {text!r}.")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass, whose fields typer sees as options of their own."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {it.name: it.annotation for it in own if is_dataclass(it.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in own
        for member in members.get(parameter.name, {"": parameter}).values()
    ]

    @wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
