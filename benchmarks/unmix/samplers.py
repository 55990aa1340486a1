"""Effective draws per CPU second on the Hayama core: our samplers beside JAGS's.

Our time holds warm-up and diagnostics. JAGS is let off its burn-in, so that short runs do not count
against it. Compilation is timed apart, from an empty cache and then from the cache that it left.

    python -m benchmarks.unmix.samplers [--length 1]      (needs the `jags` program)
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.linalg import helmert

from benchmarks.processes import SHARED, measure
from isoscape import unmix
from isoscape.unmix.inference.posterior import diagnose
from isoscape.unmix.inference.sampler_input import standardise

TABLE = SHARED / "data/sediment/hayama_full.csv"
TRACERS = ["TOC_PrC", "TN_PrC", "Q7.4", "Goethite_525nm_FstD"]
CHAINS = 3
# The burn-in, iterations and thinning of JAGS, and the ratio that we aim for.
RUNS = {
    "mixsiar": (1000, 9000, 5, 10),
    "M1": (300, 1500, 1, 10),
    "mixsiar-separate": (500, 4000, 4, 200),
}

SHARES = """
  for (i in 1:N) {
    for (k in 1:K) { grown[i, k] <- exp(inprod(basis[, k], coordinate[i, ])) }
    for (k in 1:K) { p[i, k] <- grown[i, k] / sum(grown[i, ]); squared[i, k] <- p[i, k]^2 }
  }
"""
MIXSIAR = """
  first ~ ddirch(alpha)
  for (k in 1:K) {
    logged[k] <- log(first[k])
    for (j in 1:J) {
      level[k, j] ~ dnorm(means[k, j], counts[k] / covariances[k, j, j])
      chi[k, j] ~ dchisqr(counts[k])
      variance[k, j] <- (counts[k] - 1) * covariances[k, j, j] / chi[k, j]
    }
  }
  for (r in 1:(K - 1)) {
    coordinate[1, r] <- inprod(basis[r, ], logged)
    for (i in 2:N) {
      effect[i, r] ~ dnorm(0, 1)
      coordinate[i, r] <- coordinate[1, r] + effect[i, r]
    }
  }
  for (i in 1:N) { for (j in 1:J) {
    y[i, j] ~ dnorm(inprod(p[i, ], level[, j]), 1 / inprod(squared[i, ], variance[, j]))
  } }
"""
# JAGS can sample a Wishart only where it is conjugate, so this is its Bartlett decomposition.
M1 = """
  for (j in 1:J) {
    chi[j] ~ dchisqr(J - j + 1)
    lower[j, j] <- sqrt(chi[j] / omega[j])
    for (l in 1:(j - 1)) {
      noise[j, l] ~ dnorm(0, 1)
      lower[j, l] <- noise[j, l] / sqrt(omega[j])
      lower[l, j] <- 0
    }
  }
  residual <- inverse(lower %*% t(lower))
  for (r in 1:(K - 1)) {
    centre[r] ~ dnorm(0, 1)
    tightness[r] ~ dgamma(2, 1)
    for (i in 1:N) { coordinate[i, r] ~ dnorm(centre[r], tightness[r]) }
  }
  for (i in 1:N) {
    for (j in 1:J) {
      expected[i, j] <- inprod(p[i, ], means[, j])
      for (l in 1:J) { process[i, j, l] <- inprod(squared[i, ], covariances[, j, l]) }
    }
    y[i, ] ~ dmnorm.vcov(expected[i, ], process[i, , ] + residual)
  }
"""


def as_r(name, value):
    array = np.asarray(value)
    numbers = ", ".join(map(repr, array.ravel(order="F").tolist()))
    shape = ", ".join(map(str, array.shape))
    text = f"structure(c({numbers}), .Dim = c({shape}))" if array.ndim > 1 else f"c({numbers})"
    return f'"{name}" <- {text}\n'


def run_jags(problem, burn, iterations, thin):
    """Give (chain, target, source, draw) shares, and the CPU seconds after burn-in."""
    (sources, tracers), targets = problem.means.shape, problem.targets.shape[1]
    data = {"N": targets, "J": tracers, "K": sources, "basis": helmert(sources)}
    data |= {"y": problem.targets.T, "means": problem.means, "covariances": problem.covariances}
    if problem.model.name == "M1":
        model, data = M1, data | {"omega": problem.instrument}
    else:
        model, data = MIXSIAR, data | {"alpha": problem.alpha, "counts": problem.counts}
    return call_jags(model + SHARES, data, targets, burn, iterations, thin)


def call_jags(model, data, targets, burn, iterations, thin):
    """Run a model whose (target, source) shares are called p."""
    script = ["model in model.bug", "data in data.R", f"compile, nchains({CHAINS})"]
    script += [f"parameters in seed{chain}.R, chain({chain})" for chain in range(1, CHAINS + 1)]
    script += ["initialize", f"adapt {burn}", f"monitor p, thin({thin})", f"update {iterations}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text(f"model {{{model}}}")
        (folder / "data.R").write_text("".join(as_r(*item) for item in data.items()))
        (folder / "run.cmd").write_text("\n".join([*script, "coda p", "exit\n"]))
        for chain in range(1, CHAINS + 1):
            seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {chain}\n'
            (folder / f"seed{chain}.R").write_text(seed)
        with (log := folder / "log").open("w") as file:
            seconds = measure("jags", "run.cmd", cwd=folder, stdout=file, stderr=file).cpu
        if not (folder / "CODAchain1.txt").exists():
            sys.exit(log.read_text())
        draws = np.array([np.loadtxt(path)[:, 1] for path in sorted(folder.glob("CODAchain*"))])
    shares = draws.reshape(CHAINS, data["K"], targets, -1).transpose(0, 2, 1, 3)
    return shares, seconds * iterations / (burn + iterations)


def compare(data, name, length):
    burn, iterations, thin, wanted = RUNS[name]
    problem = standardise(data, unmix.PRESETS[name])
    alone = np.arange(len(data.targets))[:, None]
    parts = [problem.only(one) for one in alone] if problem.model.fits_apart else [problem]
    runs = [run_jags(part, burn, iterations * length, thin) for part in parts]
    theirs = np.concatenate([shares for shares, _ in runs], axis=1)
    their_seconds, their_ess = sum(seconds for _, seconds in runs), diagnose(theirs)[0]
    unmix.estimate(data, name, seed=1)
    start = time.process_time()
    ours = unmix.estimate(data, name)
    seconds, ess = time.process_time() - start, ours.ess.to_numpy()
    rate, their_rate = np.median(ess) / seconds, np.median(their_ess) / their_seconds
    worst = ess.min() / seconds / (their_ess.min() / their_seconds)
    gap = np.abs(ours.medians().to_numpy() - np.median(theirs, axis=(0, 3))).mean()
    print(
        f"{name:18}{their_seconds:8.1f}{their_rate:9.1f}{seconds:8.2f}{rate:9.0f}"
        f"{rate / their_rate:8.0f}{worst:8.0f}{wanted:8}{gap:10.3f}",
        flush=True,
    )


def time_compilation():
    program = (
        "import sys, time, warnings; from isoscape import unmix; warnings.simplefilter('ignore');"
        "from isoscape.unmix.simulation import simulate_core;"
        "data = unmix.read_fingerprints(simulate_core(layers=2)[0]).with_tracers(['TOC', 'Al']);"
        "estimate = unmix.estimate; start = time.process_time();"
        "estimate(data, sys.argv[1], sampling=unmix.Sampling(draws=500));"
        "print(time.process_time() - start)"
    )
    print(f"\n{'CPU s of a first, tiny fit':28}{'empty cache':>12}{'cached':>8}")
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in ("default", *RUNS):
            command = [sys.executable, "-c", program, name]
            cold, warm = (float(subprocess.check_output(command, env=environment)) for _ in "12")
            print(f"{name:28}{cold:12.1f}{warm:8.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--length", type=int, default=1, help="Multiply JAGS's iterations by this.")
    parser.add_argument("--skip-compilation", action="store_true")
    options = parser.parse_args()
    if shutil.which("jags") is None:
        sys.exit("This benchmark needs JAGS: apt-get install jags")
    data = unmix.read_fingerprints(TABLE).with_tracers(TRACERS)
    print("Rates are the median share's bulk ESS per CPU second for all 32 layers. `worst` is the")
    print("ratio for the slowest shares, and `gap` the mean difference between the medians.")
    names = ("JAGS s", "rate", "our s", "rate", "ratio", "worst", "target", "gap")
    print(f"{'model':18}" + "{:>8}{:>9}{:>8}{:>9}{:>8}{:>8}{:>8}{:>10}".format(*names))
    for name in RUNS:
        compare(data, name, options.length)
    if not options.skip_compilation:
        time_compilation()


if __name__ == "__main__":
    main()
