"""The `isoscape` command, which also writes each task's CPU seconds, by stage, to a JSON file.

python -m benchmarks.timed_build TIMES.json build RECIPE -o OUTPUT
"""

import json
import sys
import time
from pathlib import Path

from isoscape.cli import main
from isoscape.runtime import runner
from isoscape.runtime.parallel import parallel_map

TIMES: dict[str, list[float]] = {}


def timing_map(work, items, workers, stage, progress):
    def timed(item):
        start = time.thread_time()
        return work(item), time.thread_time() - start

    results = parallel_map(timed, items, workers, stage, progress)
    TIMES[stage] = [seconds for _, seconds in results]
    return [result for result, _ in results]


if __name__ == "__main__":
    runner.parallel_map, path = timing_map, Path(sys.argv.pop(1))
    try:
        main()
    finally:
        path.write_text(json.dumps(TIMES))
