"""Whether `assign` agrees with `local`, at 1,000 random places of a build.

python -m benchmarks.origins.local_agreement BUILD
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

import isoscape
from isoscape.assignment import FindSite, Specimen, open_landscape
from isoscape.assignment.locality.rule import CUT, LocalRule


def agreements(build, sites):
    """`assign`'s test on the whole map, at 0.000002 inside and outside what `local` wrote."""
    with tempfile.TemporaryDirectory() as folder:
        ranges = isoscape.local(build, sites, folder, km=10).ranges
    landscape = open_landscape(build)
    for row in ranges.itertuples():
        rule = LocalRule.of_map(FindSite(landscape, (row.lon, row.lat)).near)
        for value in np.add.outer([row.lower95, row.upper95], [-2e-6, 2e-6]).ravel():
            test = rule.test(Specimen("", {"sr87_sr86": value}))
            if test.verdict != CUT:
                yield (not test.excluded_by) == (row.lower95 < value < row.upper95)


def main(build):
    with rasterio.open(Path(build, "mean.tif")) as raster:
        grid, land = isoscape.Grid.of(raster), np.argwhere(raster.read_masks(1))
    lon, lat = grid.to_lonlat(*np.random.default_rng(0).choice(land, 1000).T + 0.5)
    agreed = [*agreements(build, pd.DataFrame({"lon": lon, "lat": lat}))]
    print(f"Verdicts that agree with the range, just by its ends: {sum(agreed)} of {len(agreed)}")
    print(f"Withheld, since the map's edge cuts the place: {4 * len(lon) - len(agreed)}")


if __name__ == "__main__":
    main(sys.argv[1])
