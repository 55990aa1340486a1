import subprocess
import sys
from collections import defaultdict

import numba
import pytest

import isoscape
from isoscape import nearest
from isoscape.evaluation import nearest as in_covariates
from isoscape.export.cog import tiles
from isoscape.forest import calibration, growing, kernel
from isoscape.mapping import rehearsal

KERNELS = (
    (growing, "_grow_many"),
    (kernel, "predict_blocks"),
    (calibration, "_widen"),
    (in_covariates, "_search_all"),
    (in_covariates, "_sum_distances"),
    (nearest, "_nearest_squared"),
    (tiles, "_round"),
    (tiles, "_byte_differences"),
)


def types_called_with(job):
    found = defaultdict(set)

    def watched(name, function):
        def call(*arguments):
            found[name].add(tuple(map(numba.typeof, arguments)))
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, name in KERNELS:
            patch.setattr(module, name, watched(name, getattr(module, name)))
        job()
    return found


def test_it_compiles_the_very_versions_that_a_build_calls(small_build, tmp_path):
    built = types_called_with(lambda: isoscape.build(small_build.inputs.recipe, tmp_path / "map"))
    assert len(built) == len(KERNELS)
    assert types_called_with(rehearsal.rehearse) == built


@pytest.mark.parametrize(("cores", "is_cold", "count"), [(2, True, 1), (1, True, 0), (2, False, 0)])
def test_a_process_starts_only_where_it_helps_and_ends_with_the_job(
    monkeypatch, cores, is_cold, count
):
    started, start = [], subprocess.Popen

    def waiting(command, **streams):
        assert command[-1] == rehearsal.__name__
        started.append(start([sys.executable, "-c", "import time; time.sleep(60)"], **streams))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", waiting)
    monkeypatch.setattr(rehearsal, "count_cores", lambda _: cores)
    monkeypatch.setattr(rehearsal, "awaits_cache", lambda _: is_cold)
    with pytest.raises(KeyboardInterrupt), rehearsal.compiling_ahead():
        raise KeyboardInterrupt
    assert [it.returncode not in (None, 0) for it in started] == [True] * count


def test_the_job_goes_on_if_no_process_can_start(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    monkeypatch.setattr(rehearsal, "count_cores", lambda _: 2)
    monkeypatch.setattr(rehearsal, "awaits_cache", lambda _: True)
    with rehearsal.compiling_ahead() as nothing:
        assert nothing is None
