"""MixSIAR's wolves and lake examples, fitted by us and by JAGS: the medians, and the speed.

Both fit the same model to the same standardised data, with sources as mean, SD and n. The rate is
the median group share's bulk ESS per CPU second. JAGS is let off its burn-in. Our time holds the
warm-up, and we fit with five seeds.

    python -m benchmarks.unmix.effects [--iterations 80000] [wolves] [lake]

It needs the `jags` program.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from benchmarks.unmix.samplers import TABLE, call_jags
from isoscape import unmix
from isoscape.unmix.inference.posterior import diagnose
from isoscape.unmix.inference.regression import regression_of
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.hamiltonian import MixsiarEffectSampler

COMMON = """
  global ~ ddirch(alpha)
  for (k in 1:K) { logged[k] <- log(global[k]) }
  for (r in 1:(K - 1)) { centre[r] <- inprod(basis[r, ], logged) }
  for (s in 1:S) { for (k in 1:K) { for (j in 1:J) {
    level[s, k, j] ~ dnorm(means[s, k, j], counts[s, k] / variances[s, k, j])
  } } }
  for (g in 1:G) { for (k in 1:K) {
    grown[g, k] <- exp(inprod(basis[, k], coordinate[g, ]))
    p[g, k] <- grown[g, k] / sum(grown[g, ])
  } }
"""
WOLVES = """
  for (s in 1:S) { for (k in 1:K) { for (j in 1:J) {
    chi[s, k, j] ~ dchisqr(counts[s, k])
    variance[s, k, j] <- (counts[s, k] - 1) * variances[s, k, j] / chi[s, k, j]
  } } }
  for (f in 1:2) { spread[f] ~ dunif(0, 20) }
  for (r in 1:(K - 1)) {
    coordinate[1, r] <- centre[r]
    for (s in 1:S) {
      region[s, r] ~ dnorm(0, 1 / spread[1]^2)
      coordinate[1 + s, r] <- centre[r] + region[s, r]
    }
    for (q in 1:(G - S - 1)) {
      pack[q, r] ~ dnorm(0, 1 / spread[2]^2)
      coordinate[1 + S + q, r] <- coordinate[1 + home[q], r] + pack[q, r]
    }
  }
  for (j in 1:J) {
    factor[j] ~ dunif(0, 20)
    for (q in 1:(G - S - 1)) {
      expected[q, j] <- inprod(p[1 + S + q, ], level[home[q], , j])
      process[q, j] <- inprod(p[1 + S + q, ]^2, variance[home[q], , j])
    }
    for (i in 1:N) { y[i, j] ~ dnorm(expected[own[i], j], 1 / (factor[j] * process[own[i], j])) }
  }
"""
LAKE = """
  precision ~ dwish(identity, J + 1)
  for (r in 1:(K - 1)) {
    slope[r] ~ dnorm(0, 0.001)
    for (g in 1:G) { coordinate[g, r] <- centre[r] + slope[r] * x[g] }
  }
  for (i in 1:N) {
    for (j in 1:J) { expected[i, j] <- inprod(p[G - N + i, ], level[1, , j]) }
    y[i, ] ~ dmnorm(expected[i, ], precision)
  }
"""


def read(name, **options):
    files = {x: TABLE.with_name(f"{name}_{x}.csv") for x in ("sources", "discrimination")}
    return unmix.read_fingerprints(TABLE.with_name(f"{name}_consumer.csv"), **files, **options)


def wolves():
    data = read("wolves", sources_by="Region")
    regions, packs = (data.detail(name).astype(int) for name in ("Region", "Pack"))
    home = regions.groupby(packs).first().to_numpy()
    given = {"home": home, "own": packs.to_numpy(), "G": 1 + regions.max() + packs.max()}
    return data, "mixsiar-process-residual", {"random": ["Region", "Pack"]}, WOLVES, given


def lake():
    data = read("lake")
    depths = data.detail_numbers("Secchi:Mixed")
    points = np.concatenate([[depths.mean()], np.linspace(depths.min(), depths.max(), 9), depths])
    given = {"x": (points - depths.mean()) / depths.std(), "G": len(points), "identity": np.eye(2)}
    return data, "mixsiar-residual", {"covariate": "Secchi:Mixed"}, LAKE, given


def compare(example, iterations):
    data, name, effects, model, given = example()
    problem = standardise(data, unmix.PRESETS[name])
    given |= {x: problem.by_site(x) for x in ("means", "variances", "counts")}
    given |= dict(zip("SKJ", given["means"].shape, strict=True))
    given |= {"N": len(data.targets), "y": problem.targets.T, "alpha": problem.alpha}
    given["basis"] = helmert(given["K"])
    theirs, their_seconds = call_jags(COMMON + model, given, given["G"], 2000, iterations, 10)
    regression = regression_of(data, **effects)
    MixsiarEffectSampler(problem, regression, 2, np.random.default_rng(0))  # compiles
    theirs = theirs[:, : len(regression.groups)]
    rows = [{"fit": "JAGS", **score(theirs, their_seconds, theirs)}]
    for seed in range(5):
        start = time.process_time()
        ours = np.moveaxis(unmix.estimate(data, name, **effects, seed=seed).groups.values, 1, -1)
        rows.append({"fit": f"seed {seed}", **score(ours, time.process_time() - start, theirs)})
    table = pd.DataFrame(rows).set_index("fit")
    table["ratio"] = table["rate"] / table.loc["JAGS", "rate"]
    print(f"\n{example.__name__}\n{table.round(3).to_string()}", flush=True)


def score(draws, seconds, theirs):
    ess = diagnose(draws)[0]
    gaps = np.abs(np.median(draws, axis=(0, 3)) - np.median(theirs, axis=(0, 3)))
    rates = {"rate": np.median(ess) / seconds, "slowest rate": ess.min() / seconds}
    return {"seconds": seconds, "least ESS": ess.min(), **rates, "largest gap": gaps.max()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=80000)
    parser.add_argument("examples", nargs="*", default=["wolves", "lake"])
    options = parser.parse_args()
    for name in options.examples:
        compare({"wolves": wolves, "lake": lake}[name], options.iterations)


if __name__ == "__main__":
    main()
