"""An address is never taken for a folder on this machine."""

import pandas as pd
import pytest

import isoscape
from isoscape import IsoscapeError

TEETH = pd.DataFrame({"id": ["a"], "lon": -0.5, "lat": -31.3, "sr87_sr86": 0.71})
CALLS = {
    "build to": lambda build, it: isoscape.build(build.inputs.recipe, it),
    "build from": lambda build, it: isoscape.build(it, "out"),
    "stack to": lambda build, it: isoscape.write_stack(build.inputs.recipe, it),
    "demo to": lambda build, it: isoscape.demo(it),
    "init to": lambda build, it: isoscape.init(output=f"{it}.toml", around=(2, 46)),
    "init from": lambda build, it: isoscape.init(it),
    "assign to": lambda build, it: isoscape.assign(build.folder, TEETH, it),
    "assign on": lambda build, it: isoscape.assign(it, TEETH, "out"),
    "assign with": lambda build, it: isoscape.assign(build.folder, TEETH, "out", prior=it),
    "local from": lambda build, it: isoscape.local(build.folder, it, "out"),
    "plan on": lambda build, it: isoscape.plan(it, "out", sites=1),
    "open": lambda build, it: isoscape.open_maps(it),
    "load": lambda build, it: isoscape.Model.load(it),
    "save": lambda build, it: build.model.save(it),
    "unmix to": lambda build, it: isoscape.unmix.demo(it),
    "unmix from": lambda build, it: isoscape.unmix.fit(it),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "address", ["s3://lab/out", "https://ann:s3cret@127.0.0.1/a", "/vsis3/lab/a"]
)
def test_an_address_is_refused(call, address, small_build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(IsoscapeError, match="is an address") as caught:
        CALLS[call](small_build, address)
    assert "s3cret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_the_command_refuses_one_too(run_isoscape, tmp_path):
    run = run_isoscape("demo", "-o", "gs://lab/out", cwd=tmp_path)
    assert (run.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "gs://... is an address" in run.stderr
