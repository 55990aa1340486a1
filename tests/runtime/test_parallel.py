import psutil

from isoscape.runtime.parallel import parallel_map


def test_processes_keep_the_order_and_none_is_left():
    before = set(psutil.Process().children())
    assert parallel_map(abs, [-3, 2, -1], 2, processes=True) == [3, 2, 1]
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(it.cmdline()) for it in left)
