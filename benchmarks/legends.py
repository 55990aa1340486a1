"""Time the reading of a simulated geological map of a million polygons and 25,000 kinds of unit.

    python -m benchmarks.legends FOLDER

The map is written into FOLDER once. To time another release, run this file with that release
installed, on the same folder.
"""

import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import isoscape

SIDE, KINDS = 1000, 25_000
ROCKS = "sandstone shale limestone marl granite basalt gneiss schist tuff chert dolomite".split()  # noqa: SIM905
LOOKS = ["grey", "red", "fine-grained", "massive", "thick-bedded", "weathered", "micaceous"]
AGES = ["Miocene", "Late Cretaceous", "Jurassic", "Permo-Triassic", "Early Devonian", "Cambrian"]
RECIPE = """
[region]
bounds = [0, 40, 10, 50]
[geology]
path = "map.gpkg"
lithology = "rock"
age = "age"
"""


def descriptions(random: np.random.Generator) -> list[str]:
    """Each has a name of its own, two main rocks and a minor one."""
    names = ("".join(random.choice(list("bdklmrtaeiou"), 8)).title() for _ in range(KINDS))
    return [
        "{} Formation: {} {} and {} {}, with minor {}".format(
            name,
            *np.ravel([random.choice(LOOKS, 2), random.choice(ROCKS, 2)], "F"),
            random.choice(ROCKS),
        )
        for name in names
    ]


def write_map(path: Path) -> None:
    random = np.random.default_rng(0)
    x, y = np.indices((SIDE, SIDE)).reshape(2, -1) * 10 / SIDE
    kinds = random.integers(KINDS, size=SIDE**2)
    columns = {"rock": np.array(descriptions(random)), "age": random.choice(AGES, KINDS)}
    shapes = shapely.box(x, y + 40, x + 10 / SIDE, y + 40 + 10 / SIDE)
    table = {name: values[kinds] for name, values in columns.items()}
    gpd.GeoDataFrame(table, geometry=shapes, crs=4326).to_file(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    if not (folder / "map.gpkg").exists():
        write_map(folder / "map.gpkg")
    (folder / "recipe.toml").write_text(RECIPE)
    recipe, read = isoscape.read_recipe(folder / "recipe.toml"), isoscape.Stack.from_recipe
    start = time.process_time()
    stack = read(recipe)
    listed = len(getattr(stack, "legend", ()))
    seconds = time.process_time() - start
    print(f"isoscape {isoscape.__version__}: {seconds:.1f} s of CPU, {listed:,} rows of legend")
