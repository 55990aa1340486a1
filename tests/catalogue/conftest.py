import io
import zipfile

import pytest

from isoscape.recipe import read_recipe


@pytest.fixture
def recipe(tmp_path):
    """A recipe on a coarse grid, from the text of its other tables."""

    def write(tables, bounds=(0, 45, 4, 48), region="resolution = 5000"):
        path = tmp_path / "recipe.toml"
        path.write_text(f"[region]\nbounds = {list(bounds)}\n{region}\n{tables}")
        return read_recipe(path)

    return write


@pytest.fixture
def zipped():
    """The bytes of a zip archive of all that a folder holds."""

    def pack(folder):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
            for path in sorted(folder.rglob("*")):
                file.write(path, path.relative_to(folder))
        return archive.getvalue()

    return pack


@pytest.fixture
def change_entry(monkeypatch):
    """Change an entry for one test, such as its checksum to that of a small stand-in."""
    from isoscape.recipe.entries import entries

    def change(name, **fields):
        monkeypatch.setitem(entries(), name, entries()[name].model_copy(update=fields))
        return entries()[name]

    return change
