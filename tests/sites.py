"""Tables of sites, real and simulated."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def matrix(shared):
    """The table that R's packages were run on."""
    return pd.read_csv(shared / "data/samples/western_europe_matrix.csv")


@pytest.fixture(scope="session")
def reference(shared):
    return shared / "reference/isoscape"


@pytest.fixture(scope="session")
def simulate():
    """Clustered sites whose ratio follows `age` and `rock`, with noise that grows with `age`."""

    def sites(count, seed=0):
        random = np.random.default_rng(seed)
        centres = np.random.default_rng(1).uniform((0, 40), (10, 50), (14, 2))
        places = centres[np.arange(count) % 14] + random.normal(0, 0.1, (count, 2))
        age, rock = random.random(count), random.choice([2, 5, 11], count)
        noise = random.normal(0, 0.0002 + 0.0008 * age)
        return pd.DataFrame(places, columns=["lon", "lat"]).assign(
            sr87_sr86=0.708 + 0.006 * age + 0.003 * (rock == 5) + noise,
            age=age,
            rock=rock,
            noise=random.random(count),
        )

    return sites


@pytest.fixture(scope="session")
def mapped_points():
    lon, lat = np.meshgrid(np.linspace(0, 10, 15), np.linspace(40, 50, 15))
    return pd.DataFrame({"lon": lon.ravel(), "lat": lat.ravel()})
