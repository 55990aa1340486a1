import os
from itertools import chain
from operator import call

import psutil

from isoscape.runtime.parallel import process_map
from isoscape.runtime.progress import silent


def test_processes_keep_the_order_and_serve_every_stage_and_none_is_left():
    before = set(psutil.Process().children())
    with process_map(2) as run:
        assert run(abs, [-3, 2, -1], "", silent) == [3, 2, 1]
        stages = [run(call, [os.getpid] * 4, "", silent) for _ in range(3)]
    assert len({*chain(*stages)} - {os.getpid()}) in (1, 2)
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(it.cmdline()) for it in left)
