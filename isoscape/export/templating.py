"""The one Jinja environment. Text that goes into HTML or XML is always escaped."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import jinja2

from isoscape.runtime.digests import digest


def render(template: str, **values: Any) -> str:
    """Fill one of the files in `templates/`."""
    return _environment().get_template(f"{template}.jinja").render(**values)


@cache
def _environment() -> jinja2.Environment:
    made_by = digest(Path(__file__).read_bytes(), jinja2.__version__)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("isoscape.export"),
        autoescape=jinja2.select_autoescape(disabled_extensions=["toml.jinja"], default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        bytecode_cache=_Compiled(str(Path(cache_from_source(__file__)).parent), f"%s.{made_by}"),
    )
    environment.filters |= {"base64": _base64, "inert": inert, "rgba": rgba, "toml": _toml}
    return environment


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Keeps the templates beside Python's own bytecode, if that folder can be written to."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def inert(text: str) -> str:
    """In a legend or a label, QGIS would evaluate what stands between [% and %]."""
    return text.replace("[%", "[ %")


def rgba(colour: str) -> str:
    """QGIS's "red,green,blue,alpha" for #rrggbb or #rrggbbaa."""
    return ",".join(map(str, bytes.fromhex(colour[1:].ljust(8, "f"))))


def _toml(value: Any) -> str:
    import tomlkit

    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return tomlkit.item(value).as_string()
