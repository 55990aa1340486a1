"""All that is public is in the API reference, documents its parameters, and has a true example."""

import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import pandas as pd
import pytest

import isoscape
from isoscape import assignment, bedrock, unmix

PAGE = "".join(it.read_text("utf-8") for it in Path(__file__).parents[2].glob("docs/*/api*.md"))
LISTED = {
    name: pkgutil.resolve_name(name)
    for name in sorted(re.findall(r"^\.\. auto\w+:: (\S+)", PAGE, re.M))
}


def undocumented(function):
    text = inspect.getdoc(function).partition("Parameters\n")[2]
    lines = (line.partition(" : ")[0] for line in text.splitlines() if line[:1].strip())
    named = {name.strip("* ") for line in lines for name in line.split(",")}
    return set(inspect.signature(function).parameters) - named - {"self"}


def test_every_public_function_and_class_is_listed():
    packages = (isoscape, assignment, bedrock, unmix)
    public = {
        getattr(package, name)
        for package in packages
        for name in package.__all__
        if name[0].islower() or not name.isupper()
    }
    assert set(filter(callable, public)) - set(LISTED.values()) == {bedrock.BedrockRatio}


@pytest.mark.parametrize("name", LISTED)
def test_the_parameters_are_documented(name):
    if not inspect.isclass(value := LISTED[name]):
        assert undocumented(value) == set()
        assert {"Returns", "Examples"} <= set(inspect.getdoc(value).splitlines())
        return
    if "Parameters\n" in value.__doc__:
        assert undocumented(value) == set()
    methods = (getattr(value, it) for it in vars(value) if not it.startswith(("_", "set_")))
    assert {
        it.__name__: undocumented(it)
        for it in methods
        if inspect.isroutine(it) and hasattr(it, "__name__") and undocumented(it)
    } == {}


@pytest.mark.parametrize("name", [name for name, it in LISTED.items() if ">>>" in it.__doc__])
def test_the_example(name, after_the_tutorials):
    names = {"isoscape": isoscape, "assignment": assignment, "unmix": unmix, "pd": pd, "Path": Path}
    example = doctest.DocTestParser().get_doctest(LISTED[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_results_describe_themselves_in_a_line(small_build, after_the_tutorials):
    fit = unmix.fit("core/simulated_core.csv")
    origins = isoscape.assign("demo", "teeth.csv", "origins")
    inputs = small_build.inputs
    expected = {
        small_build: "400 sites",
        small_build.forest: "20 trees",
        inputs: "400 sites",
        inputs.samples: "0 dropped",
        inputs.stack: "elevation",
        isoscape.check("demo/inputs/recipe.toml"): "to download",
        origins: "3 specimens; 2 fit",
        assignment.Posterior(origins.landscape, origins.specimens[0]): "Burial 1",
        fit: "Cropland",
        fit.data: "simulated_core.csv",
        unmix.select(fit.data): "by default",
    }
    for result, fact in expected.items():
        assert re.fullmatch(f"<{type(result).__name__}: .*{fact}.*>", repr(result))
    assert small_build.maps["sd"].plot().colorbar.ax.get_ylabel().startswith("87Sr/86Sr, SD")
