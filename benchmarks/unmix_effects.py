"""MixSIAR's wolves and lake examples, fitted by us and by JAGS: the medians, and the speed.

Both fit the same model to the same standardised data, with sources as mean, SD and n. The rate is
the median group share's bulk ESS per CPU second. JAGS is let off its burn-in.

    python -m benchmarks.unmix_effects [--iterations 10000] [wolves] [lake]

It needs the `jags` program.
"""

import argparse
import time

import numpy as np
from scipy.linalg import helmert

from benchmarks.unmix import TABLE, call_jags
from isoscape import unmix
from isoscape.unmix.inference.diagnostics import diagnose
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
    start = time.process_time()
    groups = unmix.estimate(data, name, **effects).groups.to_numpy()
    seconds, ours = time.process_time() - start, np.moveaxis(groups, 1, -1)
    theirs = theirs[:, : ours.shape[1]]
    gaps = np.abs(np.median(ours, axis=(0, 3)) - np.median(theirs, axis=(0, 3)))
    ess, their_ess = diagnose(ours)[0], diagnose(theirs)[0]
    rate, their_rate = np.median(ess) / seconds, np.median(their_ess) / their_seconds
    print(
        f"{example.__name__}: JAGS {their_seconds:.1f} s, rate {their_rate:.0f}, least ESS "
        f"{their_ess.min():.0f}; ours {seconds:.1f} s, rate {rate:.0f}, least ESS {ess.min():.0f}; "
        f"ratio {rate / their_rate:.0f}, for the slowest shares "
        f"{ess.min() / seconds * their_seconds / their_ess.min():.0f}; medians differ by at most "
        f"{gaps.max():.3f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=10000)
    parser.add_argument("examples", nargs="*", default=["wolves", "lake"])
    options = parser.parse_args()
    for name in options.examples:
        compare({"wolves": wolves, "lake": lake}[name], options.iterations)


if __name__ == "__main__":
    main()
