"""What a command does when nobody reads what it prints."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def status_unread(*arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        command = [sys.executable, "-m", "isoscape", *map(str, arguments)]
        return subprocess.run(command, stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize(("word", "status"), [("sources", 0), ("--help", 0), ("no-such", 2)])
def test_a_closed_pipe_does_not_change_the_exit_status(word, status):
    assert status_unread(word) == status


def test_a_job_is_finished_though_its_progress_is_not_read(tmp_path):
    assert status_unread("unmix", "demo", "-o", tmp_path) == 0
    assert (tmp_path / "report.html").exists()
    assert status_unread("unmix", "demo", "-o", tmp_path) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a device that is always full.")
def test_a_full_disk_behind_the_output_is_one_line():
    with Path("/dev/full").open("wb") as full:
        command = [sys.executable, "-m", "isoscape", "sources"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (2, 1)
