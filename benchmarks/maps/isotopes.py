"""Maps of oxygen and hydrogen: against kriging, in assignment, against the clock and as taught.

    python -m benchmarks.maps.isotopes [kriging] [feathers] [time] [tutorial] [--keep FOLDER]
    python -m benchmarks.maps.isotopes strontium --release CHECKOUT

The tables are read as they are saved, and each recipe is the one that `init` writes. A loopback
mirror stands in for the catalogue's hosts.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist, squareform

import isoscape
from benchmarks.processes import CHECKOUT, SHARED, run
from isoscape import assignment, sphere
from isoscape.study.kriging import fit_variogram, krige
from tests.mirror import standing_in

DATA = SHARED / "data/isotopes"
RAIN, WELLS, KNOWN = (
    DATA / f"{it}.csv" for it in ("gnip_d2h_stations", "us_groundwater", "known_origin")
)
OF_RAIN = {"isotope": "d2h", "ratio": "mean_source_value", "resolution": 20_000}
OF_WELLS = {"isotope": "d18o", "ratio": "d18O__permil"}
SCALE = "OldEC.1_H_1"
"""The reference scale of the most studies."""


def recipe_for(folder, table, **keys):
    return isoscape.init(table, folder / "recipe.toml", overwrite=True, **keys).path


def own_elevations(sites, table, lon, lat, column):
    """As measured at each site, which no map knows of its cells; or else the layer's."""
    stated = pd.read_csv(table).groupby([lon, lat])[column].median().dropna().reset_index()
    gaps = cdist(sites[["lon", "lat"]], stated[[lon, lat]])
    found = stated[column].to_numpy()[gaps.argmin(axis=1)]
    return np.where(gaps.min(axis=1) < 1e-6, found, sites["elevation"])


def trend_of(sites, elevation):
    """IsoriX's terms."""
    terms = np.column_stack([sites["lat"].abs(), sites["lat"] ** 2, elevation])
    return (terms - terms.mean(axis=0)) / terms.std(axis=0)


def kriged(degrees, values, trends, hidden):
    """Universal kriging on each trend, with the first's variogram. It is quicker than PyKrige."""
    known, apart, first = values[~hidden], degrees[np.ix_(~hidden, ~hidden)], trends[0][~hidden]
    residuals = known - first @ np.linalg.lstsq(first, known - known.mean())[0]
    fitted = fit_variogram(squareform(apart, checks=False), residuals, "exponential")
    among, across = (
        fitted["psill"] * np.exp(-3 / fitted["range"] * it)
        for it in (apart, degrees[np.ix_(hidden, ~hidden)])
    )
    np.fill_diagonal(among, fitted["psill"] + fitted["nugget"])
    factor = cho_factor(among.T, overwrite_a=True, check_finite=False)
    for trend in trends:
        terms = np.column_stack([np.ones(len(values)), trend])
        weighted = cho_solve(factor, terms[~hidden], check_finite=False)
        slopes = np.linalg.solve(weighted.T @ terms[~hidden], weighted.T @ known)
        left = cho_solve(factor, known - terms[~hidden] @ slopes, check_finite=False)
        yield terms[hidden] @ slopes + across @ left


def check_against_pykrige(sites, degrees, values, trend):
    sites, values, trend, hidden = sites[:400], values[:400], trend[:400], np.arange(400) % 10 == 0
    drift = trend[~hidden], trend[hidden]
    theirs = krige(sites[~hidden], values[~hidden], sites[hidden], drift=drift)
    (ours,) = kriged(degrees[:400, :400], values, [trend], hidden)
    np.testing.assert_allclose(ours, theirs, atol=0.01 * values.std())


def side_by_side(inputs, degrees, trends, folds, seed):
    sites, values = inputs.sites, inputs.values.to_numpy()
    model = isoscape.Model(isotope=inputs.recipe.isotope, folds=folds, seed=seed, workers=1).fit(
        sites[list(inputs.covariates)],
        values,
        lon=sites["lon"],
        lat=sites["lat"],
        mapped_points=inputs.mapped_points,
        cell_km=inputs.stack.grid.cell_km,
    )
    for scheme in ("random", "spatial") if folds == "knndm" else ("spatial",):
        labels, found = model.held_out_[f"{scheme}_fold"], np.empty((2, len(values)))
        for hidden in (labels.to_numpy() == it for it in labels.unique()):
            found[:, hidden] = [*kriged(degrees, values, trends, hidden)]
        layer, own = np.sqrt(np.square(found - values).mean(axis=1))
        scores = model.metrics_[scheme]
        yield {
            **{"folds": folds if scheme == "spatial" else scheme, "forest": scores["rmse"]},
            **{"kriging": layer, "on measured heights": own, "coverage": scores["coverage95"]},
            "worst ratio": scores["rmse"] / layer,
        }


def kriging(folder):
    """With few stations the folds' seed matters, so theirs are repeated."""
    of_wells = "longitude", "latitude", "elevation__m"
    for table, keys, columns, seeds in (
        (RAIN, OF_RAIN, ("long", "lat", "elev"), (0, 10, 11, 12, 13)),
        (WELLS, OF_WELLS, of_wells, (0,)),
        (WELLS, {"isotope": "d2h", "ratio": "d2H__permil"}, of_wells, (0,)),
    ):
        inputs = isoscape.gather(recipe_for(folder, table, **keys))
        sites = inputs.sites
        heights = sites["elevation"], own_elevations(sites, table, *columns)
        trends, points = [trend_of(sites, it) for it in heights], sphere.unit_vectors(sites)
        degrees = np.degrees(2 * np.arcsin(np.minimum(cdist(points, points) / 2, 1)))
        check_against_pykrige(sites, degrees, inputs.values.to_numpy(), trends[0])
        runs = product(("knndm", "blocks"), seeds)
        rows = pd.DataFrame(
            it for each in runs for it in side_by_side(inputs, degrees, trends, *each)
        )
        groups = rows.groupby("folds", sort=False)
        found = groups.mean().assign(**{"worst ratio": groups["worst ratio"].max()})
        print(f"{table.stem}, {keys['isotope']}, {len(sites):,} sites")
        print(found.round(3).to_string(), flush=True)


def held_out_studies(built, table):
    """Each study is assigned over the world's land, by a line fitted to the other studies."""
    plain = assignment.open_landscape(assignment.Isotope(built, tissue="as-mapped"))
    for study, own in table.groupby("Dataset_name"):
        others, own = (
            assignment.read_specimens(it, ["d2h"]) for it in (table.drop(own.index), own)
        )
        row = {"study": study, "rows": len(own.used)}
        # Without their table, the samples name no studies.
        for known, suffix in ((others, ""), (others.used, ", no allowance")):
            isotope = assignment.Isotope(built, tissue=assignment.calibrate(plain, known))
            checked = assignment.validate(assignment.open_landscape(isotope), own.used)
            at = checked.curve.set_index(["by", "level"]).loc[("probability", 0.9)]
            row["used"] = len(checked.samples)
            row |= {it + suffix: at[it] for it in ("inside", "map_share")}
        yield row


def feathers(folder):
    """The allowance for studies was made on SCALE. No other scale has the four that test it."""
    built = isoscape.build(recipe_for(folder, RAIN, **OF_RAIN), folder / "rain", overwrite=True)
    known = pd.read_csv(KNOWN).dropna(subset="d2H")
    print(known.groupby(["Material_type", "H_cal"], dropna=False)["Dataset_name"].nunique())
    for chosen in (
        f"Material_type == 'Feather' and H_cal == {SCALE!r}",
        f"Material_type == 'Feather' and H_cal != {SCALE!r}",
        "Material_type == 'Hair'",
    ):
        found = pd.DataFrame(held_out_studies(built.folder, known.query(chosen)))
        pooled = np.average(found.iloc[:, 3:], 0, found["used"])
        found.loc[len(found)] = "All", *found[["rows", "used"]].sum(), *pooled
        print(chosen, found.round(3).to_string(index=False), sep="\n", flush=True)


def time(folder):
    """Strontium's values are simulated: the oxygen of each well, put on the range of ratios."""
    text = recipe_for(folder, WELLS, **OF_WELLS).read_text()
    wells = pd.read_csv(WELLS)
    ratios = (0.715 + wells["d18O__permil"] / 2000).round(7)
    # The whole table, so that both builds have as much to read.
    wells.assign(sr87_sr86=ratios).to_csv(folder / "sr.csv", index=False)
    text = re.sub(r'(?m)^path = ".*"', 'path = "sr.csv"', text.replace('isotope = "d18o"', ""))
    (folder / "sr.toml").write_text(text.replace(OF_WELLS["ratio"], "sr87_sr86"))
    isoscape.fetch(folder / "recipe.toml", base_map=True)
    oxygen, strontium = (
        run(folder, "build", f"{it}.toml", "-o", it, "--overwrite", "--workers", 1)
        for it in ("recipe", "sr")
    )
    print(f"CPU seconds: oxygen {oxygen:.0f}, strontium {strontium:.0f}, {oxygen / strontium:.2f}x")


def rain_archive():
    """The growing season's map under the names of the annual one, of which there is no copy."""
    buffer = io.BytesIO()
    source = SHARED / "data/isoscapes/d18o_precip_growing_season.tif"
    with rasterio.open(source) as both, zipfile.ZipFile(buffer, "w") as archive:
        for band, name in enumerate(("d18o_MA.tif", "d18o_se_MA.tif"), 1):
            with rasterio.MemoryFile() as file:
                with file.open(**both.profile | {"count": 1}) as raster:
                    raster.write(both.read(band), 1)
                archive.writestr(name, file.read())
    return buffer.getvalue()


def tutorial(folder):
    page = (CHECKOUT / "docs/tutorials/two-isotopes.md").read_text("utf-8")
    table, commands = (
        "".join(re.findall(f"```{it}\n(.*?)```", page, re.S)) for it in ("text", "sh")
    )
    (folder := folder / "tutorial").mkdir()
    (folder / "two.csv").write_text(table)
    seconds = [run(folder, *line.split()[1:]) for line in commands.splitlines()]
    print("CPU seconds:", ", ".join(f"{it:.0f}" for it in seconds))
    for summary in sorted(folder.glob("*/summary.csv")):
        shown = ["id", "local", "excluded_by", "region_map_share"]
        print(summary.parent.name, pd.read_csv(summary).filter(shown), sep="\n")


def strontium(folder, release):
    """The demo and the jobs on it, by this checkout and by a release."""
    teeth = (CHECKOUT / "docs/tutorials/trace-a-tooth.md").read_text("utf-8")
    (folder / "teeth.csv").write_text(re.findall("```text\n(.*?)```", teeth, re.S)[0])
    jobs = (
        "demo -o {0}/map",
        "init --around -2.2,51.6 --km 100 --resolution 2000 -o {0}/recipe.toml",
        "build {0}/recipe.toml -o {0}/real",
        "assign old/map teeth.csv -o {0}/origins",
        "local old/map teeth.csv -o {0}/local",
    )
    for name, checkout in (("old", release), ("new", CHECKOUT)):
        for job in jobs:
            command = [sys.executable, "-m", "isoscape", *job.format(name).split()]
            settings = os.environ | {"PYTHONPATH": str(checkout)}
            subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
    kinds = "*.tif", "*.csv", "*.qml", "*.toml", "metrics.json"
    files = [
        it.relative_to(folder / "old") for kind in kinds for it in folder.glob(f"old/**/{kind}")
    ]
    changed = [it for it in files if content(folder / "old" / it) != content(folder / "new" / it)]
    print(f"{len(files) - len(changed)} of {len(files)} files have the same content", *changed)


def content(path):
    """A raster's header names the release, so only its cells count."""
    if path.suffix != ".tif":
        return path.read_bytes()
    with rasterio.open(path) as raster:
        return raster.read().tobytes(), raster.transform, raster.descriptions


if __name__ == "__main__":
    parts = {it.__name__: it for it in (kriging, feathers, time, tutorial)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=[*parts])
    parser.add_argument("--keep", type=Path, help="an empty folder to work in and keep")
    parser.add_argument("--release", type=Path, help="a checkout of the last release")
    options = parser.parse_args()
    parts["strontium"] = lambda folder: strontium(folder, options.release.resolve())
    warnings.simplefilter("ignore", isoscape.IsoscapeWarning)
    with tempfile.TemporaryDirectory() as scratch:
        (work := (options.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        with standing_in(work / "cache") as mirror:
            mirror.serve_shared(SHARED)
            mirror.serve("rain-d18o", rain_archive())
            for part in options.parts:
                parts[part](work)
