import json
import os
import pickle
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import distributed
import pytest
from distributed.diagnostics.plugin import SchedulerPlugin

import isoscape

BIN = Path(sys.executable).parent


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        assert process is None or process.poll() is None, "the process ended too early"
        time.sleep(0.005)


def chunk_files(folder):
    return {path: path.stat().st_ino for path in folder.glob(".*/kept/*/chunks/*/chunk-*.parts")}


@contextmanager
def running(*command):
    process = subprocess.Popen(list(map(str, command)), start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def worker(address):
    options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
    return running(BIN / "dask", "worker", address, *options)


@pytest.fixture
def scheduler(tmp_path):
    file = tmp_path / "scheduler.json"
    options = ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with running(BIN / "dask", "scheduler", *options, "--scheduler-file", file) as process:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"), process)
        yield json.loads(file.read_text())["address"]


def test_a_build_survives_losing_a_worker_and_then_the_driver(
    scheduler, small_recipe, small_build, tmp_path, assert_same_maps
):
    out = tmp_path / "out"
    command = [BIN / "isoscape", "build", small_recipe, "-o", out, "--chunk=16"]
    command += ["--scheduler", scheduler]
    with worker(scheduler) as doomed, running(*command) as driver:
        wait_for(lambda: len(chunk_files(out)) >= 5, driver)
        doomed.kill()
        doomed.wait()
        before_loss = len(chunk_files(out))
        # This worker joins after the model was handed out.
        with worker(scheduler):
            wait_for(lambda: len(chunk_files(out)) >= before_loss + 5, driver)
            driver.kill()
            driver.wait()
            kept = chunk_files(out)
            assert not [path for path in out.iterdir() if not path.name.startswith(".")]

            def check_kept(stage, done, total):
                assert stage != "Fitting and validating"
                if stage == "Writing COGs":
                    assert kept.items() < chunk_files(out).items()

            isoscape.build(small_recipe, out, scheduler=scheduler, chunk=16, progress=check_kept)
    assert_same_maps(out, small_build.folder)


class TaskSizes(SchedulerPlugin):
    def __init__(self):
        self.sizes = []

    def update_graph(self, scheduler, *, tasks, **_):
        self.sizes += [len(pickle.dumps(scheduler.tasks[key].run_spec)) for key in tasks]


def test_the_active_client_is_used_and_its_tasks_do_not_carry_the_model(
    small_recipe, small_build, tmp_path, assert_same_maps
):
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "n_workers": 2}
    with distributed.Client(
        threads_per_worker=1, dashboard_address="127.0.0.1:0", **options
    ) as client:
        client.cluster.scheduler.add_plugin(tasks := TaskSizes())
        isoscape.build(small_recipe, tmp_path, chunk=64)
        assert not [it for it in client.cluster.scheduler.worker_plugins if "isoscape" in it]
    assert len(tasks.sizes) > 10
    assert max(tasks.sizes) < 2000 < small_build.forest.trees.codes.nbytes
    assert_same_maps(tmp_path, small_build.folder)


def test_the_documented_slurm_script_runs_on_a_local_job_queue(
    small_recipe, small_build, tmp_path, assert_same_maps
):
    page = (Path(__file__).parents[2] / "docs/how-to/clusters.md").read_text("utf-8")
    script = re.search("```python\n(.*?)```", page, re.DOTALL)[1]
    for slurm, local in {
        "from dask_jobqueue import SLURMCluster": "from dask_jobqueue.local import LocalCluster",
        "SLURMCluster(": "LocalCluster(",
        "scheduler_options={": "scheduler_options={'host': '127.0.0.1', ",
        '"."': repr(str(tmp_path)),
        "        cluster.adapt": "        assert cluster.scheduler_address.startswith('tls://')\n"
        "        cluster.adapt",
        "cores=8": "cores=1",
        'walltime="01:00:00",': "",
        '"--lifetime=55m"': '"--host=127.0.0.1", "--lifetime=55m"',
        "maximum_jobs=10": "maximum_jobs=1",
    }.items():
        assert slurm in script
        script = script.replace(slurm, local)
    (tmp_path / "build.py").write_text(script)
    with running(sys.executable, tmp_path / "build.py", small_recipe, tmp_path / "out") as process:
        assert process.wait(300) == 0
    assert_same_maps(tmp_path / "out", small_build.folder)


def test_a_scheduler_that_is_not_one_is_refused(small_recipe, tmp_path):
    with pytest.raises(isoscape.IsoscapeError, match="No dask scheduler answers at nonsense://"):
        isoscape.build(small_recipe, tmp_path, scheduler="nonsense://127.0.0.1")
