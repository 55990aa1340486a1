"""Simulated catchments as tables, with seasons, loads and sorting whose truth is known."""

import numpy as np
import pandas as pd

SOURCES = ["Bank", "Crop", "Forest"]
TRACERS = ["Al", "Ca", "Fe", "Zn", "K", "Mg"]
MEANS = np.array([[50.0, 30, 20, 40, 12, 9], [70, 10, 28, 60, 16, 6], [40, 14, 34, 90, 20, 12]])
SLOPES = np.array([-0.6, 0.3, -0.5, -0.7, -0.3, -0.5])


def survey(shares, rng, *, samples=15, spread=0.08, blend=10, **details):
    """Each target mixes `blend` fresh samples of every source. `details` are further columns."""
    shares = np.atleast_2d(shares)
    soils = MEANS[:, None] * (1 + spread * rng.standard_normal((3, samples, 6)))
    noise = spread / np.sqrt(blend) * rng.standard_normal((len(shares), 3, 6))
    mixed = np.einsum("ik,ikj->ij", shares, MEANS * (1 + noise))
    sources = pd.DataFrame(soils.reshape(-1, 6), columns=TRACERS)
    sources.insert(0, "Class", np.repeat(SOURCES, samples))
    sources.insert(0, "Sample", [f"{x}{number + 1}" for x in SOURCES for number in range(samples)])
    targets = pd.DataFrame(mixed, columns=TRACERS).assign(Class="Target", **details)
    targets["Sample"] = [f"T{number + 1}" for number in range(len(shares))]
    return pd.concat([sources, targets], ignore_index=True)


def sorted_survey(shares, rng, *, strength=1.0, samples=15):
    """Tracers follow a power of the grain size, and the targets are finer than most soils."""
    table = survey(shares, rng, samples=samples)
    soils, targets = 3 * samples, len(shares)
    sizes = np.concatenate([rng.normal(0, 0.3, soils), rng.normal(-0.7, 0.2, targets)])
    slopes = strength * SLOPES * rng.normal(1, 0.15, (3, 6))
    factors = np.exp(sizes[:, None, None] * slopes)
    own = factors[np.arange(soils), np.repeat(range(3), samples)]
    amounts = shares[..., None] * MEANS
    mixed = (amounts * factors[soils:]).sum(axis=1) / amounts.sum(axis=1)
    table[TRACERS] *= np.vstack([own, mixed])
    return table.assign(D50=40 * np.exp(sizes))


ORGANIC = np.array([0.7, 2.0, 8.0])
ORGANIC_SLOPES = np.array([-0.1, 0.2, 0.0, 0.4, 0.1, 0.25])


def organic_survey(shares, rng, *, finer=0.0, richer=0.0, strength=1.0, samples=15):
    """Sources differ tenfold in organic matter, which fine soils hold more of, and tracers follow.

    A target mixes thirty soils of each source, whose log size is lowered by `finer`, and whose log
    organic matter is raised by `richer`. `strength` scales the slopes on organic matter.
    """
    table = survey(shares, rng, samples=samples)
    by_size, by_organic = (x * rng.normal(1, 0.15, (3, 1, 6)) for x in (SLOPES, ORGANIC_SLOPES))

    def soils(count, finer=0.0, richer=0.0):
        sizes, own = rng.normal([[[-finer]], [[richer]]], 0.25, (2, 3, count))[..., None]
        organic = own - 0.4 * sizes
        logs = (
            sizes * by_size + strength * organic * by_organic + rng.normal(0, 0.08, (3, count, 6))
        )
        amounts = [MEANS[:, None] * np.exp(logs), ORGANIC[:, None, None] * np.exp(organic)]
        return np.concatenate([*amounts, sizes], axis=-1)

    mixed = [own @ soils(30, finer, richer).mean(axis=1) for own in shares]
    table[[*TRACERS, "TOC", "D50"]] = np.vstack([*soils(samples), mixed])
    return table.assign(D50=40 * np.exp(table["D50"]))
