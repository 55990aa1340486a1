"""The text of map legends, made regular, and the tables that ship with the model."""

import re
import tomllib
import unicodedata
from importlib.resources import files
from typing import Any


def packaged_toml(name: str) -> dict[str, Any]:
    """One of the vocabularies beside this module."""
    return tomllib.loads((files(__package__) / name).read_text(encoding="utf-8"))


def regular(text: str) -> str:
    """Lower case without accents, with INSPIRE addresses and camelCase turned into words."""
    text = re.sub(r"https?://\S*[/#]", "", text).replace("_", " ")
    text = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", text)
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKD", text))
    return " ".join(text.encode("ascii", "ignore").decode().lower().split())
