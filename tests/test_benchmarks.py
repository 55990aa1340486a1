"""The benchmarks run too long for the tests, but a move must not break their imports unseen."""

import ast
import pkgutil
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_what_a_benchmark_imports_of_the_package_is_there(script):
    missing = []
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("isoscape", "tests")):
            for name in node.names:
                try:
                    pkgutil.resolve_name(f"{node.module}.{name.name}")
                except (ImportError, AttributeError):
                    missing.append(f"{node.module}.{name.name}")
    assert missing == []
