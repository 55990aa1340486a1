"""Tracer selection and the sensitivity study on the Hayama core, beside the paper and its tools.

    python -m benchmarks.unmix.tracer_study            # the selections and the whole study
    python -m benchmarks.unmix.tracer_study --default  # the default selection, on simulated cores

The figures of fingR, klaR, FingerPro 1.3 and MixSIAR are their recorded outputs on the same data.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.processes import SHARED
from benchmarks.unmix.dominance import DEFAULT, short_chains
from isoscape import unmix
from isoscape.unmix.selection.choices import compare_selections
from isoscape.unmix.selection.consensus import consensus_ranking
from isoscape.unmix.sensitivity.report import outcome_table

PAPER_OUTCOMES = {
    **dict.fromkeys(["min-max-10", "min-max", "whiskers"], "forest"),
    **dict.fromkeys(["hinge", "mean-sd"], "balanced, or slightly forest"),
    **dict.fromkeys(["mean", "median", "consensus"], "cropland"),
}


def hayama(name: str) -> unmix.Fingerprints:
    return unmix.read_fingerprints(SHARED / f"data/sediment/{name}.csv")


def reference(name: str) -> pd.DataFrame:
    return pd.read_csv(SHARED / f"reference/unmix/hayama_{name}.csv")


def show(title: str, table: pd.DataFrame, digits: int = 1) -> None:
    print(f"\n{title}\n{table.round(digits).to_string(index=False)}", flush=True)


def selections() -> None:
    data = hayama("hayama_full")
    print("Removed as too uncertain. The paper: Co, Cr, Cu, Ni, Rb, A3 and goethite at 445 nm.")
    screens = {
        "default": unmix.Rules(),
        "--doubtful-share 0": unmix.Rules(doubtful_share=0),
        "--paper": unmix.PAPER_RULES,
    }
    for name, rules in screens.items():
        tracers = compare_selections(data, rules, consensus=False).tracers
        print(f"  {name}: {', '.join(tracers.query('not measurable')['tracer'])}")
    ours = compare_selections(data, unmix.PAPER_RULES, consensus=False)
    paper = {"min-max-10": 19, "min-max": 16, "whiskers": 12, "mean": 3, "median": 4}
    paper |= {"min-max-10+dfa": 14, "min-max+dfa": 9, "mean+dfa": 3, "median+dfa": 4}
    counts = [(name, len(ours.lists[name]), count) for name, count in paper.items()]
    show("Tracers selected with --paper", pd.DataFrame(counts, columns=["", "ours", "paper"]))
    tests = reference("kruskal_wallis").merge(ours.tracers, left_on="property", right_on="tracer")
    steps = reference("greedy_wilks_targets_as_4th_group").query("niveau == 0.1")
    names = {"MMe": "min-max-10", "MM": "min-max", "hinge.50": "hinge", "mean.sd": "mean-sd"}
    steps = steps.assign(test=steps["criterion"].replace(names)).merge(ours.steps)
    errors = tests["statistic"] / tests["H"], steps["wilks_lambda"] / steps["Wilks.lambda"]
    for name, ratio in zip(("Kruskal-Wallis H", "Wilks' lambda"), errors, strict=True):
        print(f"{name}: largest relative difference from R {(ratio - 1).abs().max():.1e}")


def consensus() -> None:
    data = hayama("hayama")
    consensus_ranking(data, debates=1)
    start = time.process_time()
    ranking = consensus_ranking(data)
    seconds = time.process_time() - start
    both = ranking.merge(reference("fingerpro13_CR").rename(columns={"property": "tracer"}))
    difference = (both["score"] - both["CR"]).abs()
    print(
        f"\nConsensus ranking: {seconds:.1f} CPU s for 32 layers; FingerPro about 120 for one.\n"
        f"Scores differ from FingerPro's by {difference.mean():.1f} on average, "
        f"{difference.max():.1f} at most."
    )


def whole_study(workers: int) -> None:
    before, start = os.times(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        study = unmix.study(hayama("hayama_full"), folder, rules=unmix.PAPER_RULES, workers=workers)
    wall = time.perf_counter() - start
    cpu = sum(os.times()[:4]) - sum(before[:4])
    index = study.selection.tracers.query("conservativeness == 0")["tracer"]
    print(f"\nConservativeness index of 0: {', '.join(index)}. The paper: TOC, TN, b* and C*.")
    outcomes = outcome_table(study)
    paper = outcomes["selection"].str.removesuffix("+dfa").map(PAPER_OUTCOMES)
    show("Outcomes", outcomes.assign(paper=paper.where(outcomes["model"] == "mixsiar", "")), 0)
    ours = study.scores.query("selection == 'median' and model == 'mixsiar'")
    both = ours.merge(reference("mixsiar_median_VM138_metrics"), on="source")
    errors = {"source": both["source"], "ours": 100 * both.RMSE_x, "MixSIAR": 100 * both.RMSE_y}
    show("RMSE on 138 virtual mixtures, median selection (points)", pd.DataFrame(errors))
    for heading, statements in unmix.conclude(study).groups():
        print(f"\n{heading}:", *statements, sep="\n- ")
    print(
        f"\nThe whole study, with two models, influence and the report: {wall:.0f} s on the clock "
        f"with {workers} workers, {cpu:.0f} CPU s, {len(study.failures)} failed fits."
    )


def other_rules() -> None:
    plan = unmix.Plan("hinge,hinge+dfa", models="mixsiar", influence=False, mixtures=None)
    rules = replace(unmix.PAPER_RULES, hinge=0.7)
    study = unmix.study(hayama("hayama"), plan=plan, rules=rules, workers=1)
    show("With fingR's default hinge, the central 70%", outcome_table(study), 0)
    plan = replace(plan, selections=unmix.Plan.selections)
    study = unmix.study(hayama("hayama"), plan=plan, workers=1)
    show("With our default rules", outcome_table(study), 0)


def simulated_core(data: unmix.Fingerprints, changed: int, seed: int) -> tuple:
    """Mix 12 layers from a third of the soils, and change some tracers by a factor up to 2."""
    random = np.random.default_rng(seed)
    unseen = data.samples.groupby(level="source").sample(frac=1 / 3, random_state=seed)
    shares = random.dirichlet(1 + 15 * random.dirichlet(np.ones(3)), 12)
    parts = [random.choice(unseen.loc[source], (12, 3)).mean(axis=1) for source in data.sources]
    targets = pd.DataFrame(np.einsum("ts,stj->tj", shares, parts), columns=data.tracers)
    for tracer in random.choice(data.tracers, changed, replace=False):
        targets[tracer] *= random.uniform(1.2, 2) ** random.choice([-1, 1])
    return data.with_samples(data.samples.drop(unseen.index)).with_targets(targets), shares


def default_selection(cores: int = 20) -> None:
    hayama_soils, rows, rng = hayama("hayama"), [], np.random.default_rng(0)
    for changed, seed in ((changed, seed) for changed in (0, 8) for seed in range(cores)):
        data, truth = simulated_core(hayama_soils, changed, seed)
        lists = {"all": data.tracers, **compare_selections(data, consensus=False).lists}
        for name in ("all", "min-max", "min-max+dfa", "median", "default"):
            if len(lists[name]) < 2:
                continue
            draws = short_chains(data.with_tracers(lists[name]), DEFAULT, rng)
            low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
            covered = 100 * ((low <= truth) & (truth <= high)).mean()
            rows.append((changed, name, len(lists[name]), ((median - truth) ** 2).mean(), covered))
    table = pd.DataFrame(rows, columns=["changed", "selection", "tracers", "RMSE", "coverage95"])
    groups = table.groupby(["changed", "selection"], sort=False)
    means = groups.mean().assign(RMSE=lambda mean: 100 * mean["RMSE"] ** 0.5, cores=groups.size())
    show("The default model on simulated cores (points and %)", means.reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--default", action="store_true", help="test the default selection")
    arguments = parser.parse_args()
    if arguments.default:
        default_selection()
    else:
        selections()
        consensus()
        other_rules()
        whole_study(arguments.workers)
