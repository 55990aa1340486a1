"""A page's answers at random places, beside those of `isoscape local --km 0`."""

import numpy as np
import pandas as pd

import isoscape
from tests.browser import numbers

RANGES = ["lower95", "upper95", "lower68", "upper68", "median"]


def ask_the_page(reader, count, seed=0):
    """Click on mapped land, and type a value from within, near or beyond the range there."""
    generator, box, rows = np.random.default_rng(seed), reader.map_box(), []
    while len(rows) < count:
        x, y = generator.integers(1, [box["width"] - 50, box["height"]]).tolist()
        reader.click(box["left"] + x, box["top"] + y)
        if not (seen := reader.sees())["range95"]:
            continue
        ranges = numbers(" ".join(seen[it] for it in ("range95", "range68", "median")))
        low, high = ranges[:2]
        value = round(max(low + (high - low) * generator.uniform(-0.4, 1.4), 0.7), 5)
        sd = generator.choice([0, 0.00002, 0.0003, 0.001])
        reader.fill(value=value, error=sd)
        verdict = reader.sees()["verdict"]
        nearest = [numbers(it)[:2] for it in seen["nearest"].splitlines()[2:]]
        rows.append(
            {"id": str(len(rows)), "lon": float(seen["lon"]), "lat": float(seen["lat"])}
            | {"sr87_sr86": value, "sd": sd, **dict(zip(RANGES, ranges, strict=True))}
            | {"fits": "is compatible" in verdict, "p": numbers(verdict)[-1], "nearest": nearest}
            | {"extrapolates": "extrapolates" in seen["note"]}
        )
    return pd.DataFrame(rows)


def disagreements(page, build, folder):
    """How many places differ in each answer, by more than the page's rounding."""
    local = isoscape.local(build, page[["id", "lon", "lat", "sr87_sr86", "sd"]], folder, km=0)
    ranges, verdicts = (
        it.drop_duplicates("id").set_index("id").loc[page["id"]].reset_index()
        for it in (local.ranges, local.verdicts)
    )
    nearest = local.nearest.groupby("id")["km"].agg(list)[page["id"]].tolist()
    km = np.array(page["nearest"].tolist())[..., 0]
    differ = {
        "range": ((page[RANGES] - ranges[RANGES]).abs() > 1e-5).any(axis=1),
        "verdict": page["fits"] != verdicts["local"].eq("compatible"),
        "p-value": page["fits"] & ((page["p"] - verdicts["local_p"]).abs() > 0.0051),
        "extrapolation": page["extrapolates"] != ranges["extrapolating_share"].eq(1),
        "nearest sites": (np.abs(km - nearest) > np.where(km < 100, 0.06, 0.51)).any(axis=1),
    }
    return {name: int(it.sum()) for name, it in differ.items()}
