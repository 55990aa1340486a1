"""A simulated lake core with known shares, for the demo."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from isoscape.isotopes import SOIL_PRECISION, SOIL_VARIATION, SOILS, STRONTIUM

_TRACERS = ["TOC", "Al", "Ca", "K", "Sr", STRONTIUM.label]
_MEANS = {
    "Cropland": [2.4, 7.4, 1.9, 2.3, 150, SOILS["Cropland"]],
    "Forest": [7.0, 6.0, 0.9, 1.6, 90, SOILS["Forest"]],
    "Gullies": [0.7, 8.3, 5.2, 1.7, 380, SOILS["Gullies"]],
}
_VARIATION = np.array([0.16, 0.06, 0.18, 0.08, 0.14, SOIL_VARIATION])
_LOADINGS = np.array([-0.5, 0.6, 0.2, 0.7, 0.3, 0.0])  # on clay content, which correlates them
_PRECISION = np.array([0.02, 0.01, 0.01, 0.01, 0.01, SOIL_PRECISION])


def simulate_core(
    seed: int = 0, layers: int = 30, *, patches: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give a simulated table with a row per sample, and the true shares of its layers.

    Going up the core, forest gives way to cropland, and gullies open for a while in between.

    Parameters
    ----------
    seed
        The same seed gives the same result.
    layers
        How many layers the core has.
    patches
        How many soil samples of each source a layer mixes.

    Returns
    -------
    tuple of pandas.DataFrame
        The table, and the true shares.

    Examples
    --------
    >>> from isoscape.unmix.simulation import simulate_core
    >>> table, truth = simulate_core(layers=5)
    >>> truth.shape
    (5, 3)
    """
    rng = np.random.default_rng(seed)

    def soils(source: str, count: int) -> np.ndarray:
        own = np.sqrt(1 - _LOADINGS**2) * rng.standard_normal((count, len(_TRACERS)))
        scores = own + _LOADINGS * rng.standard_normal((count, 1))
        return np.array(_MEANS[source]) * np.exp(_VARIATION * scores)

    depth = np.linspace(0, 1, layers)
    surge = 2.4 * np.exp(-(((depth - 0.45) / 0.13) ** 2))
    shares = softmax(np.column_stack([1.2 - 2.6 * depth, 2.6 * depth - 1.2, surge - 1.2]), axis=1)
    material = np.stack([soils(source, layers) for source in [*_MEANS] * patches], axis=1)
    parts = np.tile(shares, patches) / patches
    mixed = np.einsum("ik,ikj->ij", parts, material)
    mixed[:, -1] = (parts * material[..., -2] * material[..., -1]).sum(axis=1) / mixed[:, -2]
    names = [f"Layer {number:02}" for number in range(1, layers + 1)]
    core = pd.DataFrame(mixed, columns=_TRACERS).assign(
        Sample=names, Class="Target", Depth_cm=2 * np.arange(layers) + 1
    )
    sources = [
        pd.DataFrame(soils(source, 20), columns=_TRACERS).assign(
            Sample=[f"{source} {number:02}" for number in range(1, 21)], Class=source
        )
        for source in _MEANS
    ]
    table = pd.concat([core, *sources], ignore_index=True)
    table[_TRACERS] *= 1 + _PRECISION * rng.standard_normal((len(table), len(_TRACERS)))
    table = table.round(dict.fromkeys(_TRACERS, 2) | {STRONTIUM.label: STRONTIUM.decimals})
    truth = pd.DataFrame(shares, pd.Index(names, name="sample"), list(_MEANS))
    return table[["Sample", "Class", "Depth_cm", *_TRACERS]], truth
