"""Cooper's thirteen models on samples simulated from the paper's Table 2, beside its medians.

The table gives only means and SDs, so the simulated tracers are independent and normal. The 40
targets are either `mixed` from fresh source material, in shares around those that fit the table's
suspended matter best, or drawn as `tabled`, with that matter's own means and SDs. By default
each model gets the kind that it assumes: `tabled` for M9 and M13, whose sources are constant in
time, and `mixed` for the rest.

    python -m benchmarks.unmix.cooper [--targets mixed|tabled] [MODEL ...]
"""

import argparse
import time

from benchmarks.processes import SHARED
from isoscape import unmix
from isoscape.unmix.inference.models import COOPER
from tests.unmix.blackwater import as_text, simulate

TABLE = SHARED / "data/sediment/blackwater_table2.csv"
# Per cent, worked out from the differences from M1 that Cooper et al. (2014) state.
PAPER = {
    "M1": "8 / 15 / 76",
    "M2": "M1 ± 2.6",
    "M3": "2 / 21 / 76",
    "M4": "15 / 7 / 78",
    "M5": "M1 ± 0.9",
    "M6": "10 / 10 / 79",
    "M7": "M1 ± 2.7",
    "M8": "10 / 10 / 79",
    "M9": "7 / 10 / 83",
    "M10": "M1 ± 1.1",
    "M11": "M1 ± 0.5",
    "M12": "12 / 23 / 65",
    "M13": "3 / 2 / 76 ± 1.3",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=COOPER)
    parser.add_argument("--targets", choices=["mixed", "tabled"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kinds = {kind: simulate(TABLE, options.seed, kind) for kind in ("mixed", "tabled")}
    print("Medians of all targets' draws, in per cent: topsoil / road verge / subsurface")
    print(f"The mixed targets' true medians are {kinds['mixed'].notes[0]}.")
    print(f"{'model':6}{'targets':8}{'ours':>14}{'paper':>20}{'R-hat':>8}{'ESS':>7}{'CPU s':>7}")
    for name in options.models:
        kind = options.targets or ("tabled" if name in ("M9", "M13") else "mixed")
        data, start = kinds[kind], time.process_time()
        try:
            posterior = unmix.estimate(data, name, seed=options.seed)
        except unmix.NotConvergedError as error:
            print(f"{name:6}{kind:8}{error}", flush=True)
            continue
        print(
            f"{name:6}{kind:8}{as_text(posterior.pooled(), data.sources):>14}{PAPER[name]:>20}"
            f"{posterior.rhat.max(axis=None):8.3f}{posterior.ess.min(axis=None):7.0f}"
            f"{time.process_time() - start:7.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
