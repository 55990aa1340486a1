"""`unmix compare`: which of several fits best predicts a target from the others."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.output.folder import open_output
from isoscape.tables import write_table
from isoscape.unmix.inference.leave_one_out import FEWEST_TARGETS
from isoscape.unmix.inference.posterior import FORMAT_VERSION
from isoscape.unmix.inference.unsampled import UNSAMPLED
from isoscape.unmix.result import Fit

OUTPUTS = ("comparison.csv", "pointwise.csv")
# Under this difference, or twice its standard error, the standard error itself cannot be trusted.
_LEAST_DIFFERENCE = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """The result of `isoscape.unmix.compare`.

    Attributes
    ----------
    table
        The content of comparison.csv: a row per fit, from the best.
    pointwise
        The content of pointwise.csv: each fit's `elpd` and `pareto_k` for each target.
    notes
        Which targets were left out, what the scores cannot see, and ArviZ's warnings.
    left_out
        The targets that only some of the fits have.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    notes: tuple[str, ...]
    left_out: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return describe(self, counted(self.table, "fit"), f"{self.table['fit'][0]} ranks first")

    def close(self) -> list[str]:
        """Give the other fits that trail the first by no more than chance."""
        others = self.table[1:]
        limits = np.maximum(2 * others["dse"], _LEAST_DIFFERENCE)
        return list(others["fit"][others["elpd_diff"] < limits])

    def verdict(self) -> str:
        """Say which fit predicts best, and whether by more than chance."""
        best = self.table["fit"][0]
        if close := self.close():
            return (
                f"{best} ranks first, but the targets do not tell it from {', '.join(close)}; "
                "prefer the simplest of them."
            )
        if doubted := list(self.table["fit"][self.table["warning"]]):
            return (
                f"{best} ranks first, but ArviZ doubts the score of {', '.join(doubted)}, so that "
                "lead is not certain."
            )
        if self.left_out:
            return (
                f"{best} ranks first, but only some fits learnt from {', '.join(self.left_out)}, "
                "which could make that lead; fit them all to the same targets."
            )
        return f"{best} predicts the targets best, by more than chance."


def compare(
    fits: Sequence[Fit | PathLike] | Mapping[str, Fit | PathLike],
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Ranking:
    """Rank fits of the same targets and tracers by leave-one-out cross-validation.

    Parameters
    ----------
    fits
        Results of `fit`, or the folders that it wrote; in a list, or by name.
    output
        The folder for comparison.csv and pointwise.csv, if wanted.
    overwrite
        Whether to replace earlier results there.

    Returns
    -------
    Ranking
        The ranking.

    Examples
    --------
    >>> core = "core/simulated_core.csv"
    >>> fits = {"level": unmix.fit(core), "trend": unmix.fit(core, covariate="Depth_cm")}
    >>> list(unmix.compare(fits).table["fit"])
    ['trend', 'level']
    """
    named = _named(fits)
    result = _rank({name: _scores(name, fit) for name, fit in named.items()})
    for note in result.notes:
        warnings.warn(note, IsoscapeWarning, stacklevel=2)
    if output is None:
        return result

    def write(folder: Path) -> Ranking:
        for name, table in zip(OUTPUTS, (result.table, result.pointwise), strict=True):
            write_table(table, folder / name)
        return result

    with open_output(output, "unmix compare", OUTPUTS, overwrite=overwrite) as folder:
        return folder.produce(write, result.pointwise.to_csv)


def _named(
    fits: Sequence[Fit | PathLike] | Mapping[str, Fit | PathLike],
) -> Mapping[str, Fit | PathLike]:
    if not isinstance(fits, Mapping):
        listed = [fits] if isinstance(fits, str | os.PathLike | Fit) else fits
        fits = {
            f"fit {number}" if isinstance(fit, Fit) else str(Path(fit)): fit
            for number, fit in enumerate(listed, 1)
        }
    if len(fits) < 2:
        raise IsoscapeError(f"A comparison needs two different fits or more, not {len(fits)}.")
    return fits


def _scores(name: str, fit: Fit | PathLike) -> xr.Dataset:
    draws = fit.to_dataset() if isinstance(fit, Fit) else _read(local_path(fit))
    if draws.attrs["format_version"] < 2:
        raise IsoscapeError(
            f"{name} was fitted by isoscape {draws.attrs['isoscape_version']}, which kept nothing "
            "to compare it by; fit it again."
        )
    if "log_likelihood" not in draws:
        raise IsoscapeError(
            f"{name} cannot be compared, because its other targets say nothing of one that is left "
            f"out. That takes {FEWEST_TARGETS} targets or more, any model but mixsiar-separate and "
            "M13, and no gaps in mixsiar-residual and M9."
        )
    return draws[["log_likelihood", "measured", "source"]]


def _read(path: Path) -> xr.Dataset:
    file = path / "draws.nc" if path.is_dir() else path
    wrong = IsoscapeError(
        f"{path} holds no draws.nc of a fit; name what `isoscape unmix fit` wrote."
    )
    try:
        with xr.open_dataset(file, engine="h5netcdf") as draws:
            if "share" not in draws or "format_version" not in draws.attrs:
                raise wrong
            if draws.attrs["format_version"] > FORMAT_VERSION:
                raise IsoscapeError(f"{file} is from a later isoscape; upgrade to read it.")
            return draws.drop_vars("share").load()
    except OSError:
        raise wrong from None


def _rank(fits: Mapping[str, xr.Dataset]) -> Ranking:
    _check_one_kind(fits)
    targets, rest = _common_targets(fits)
    notes = [f"Not in every fit, and so left out: {', '.join(rest)}."] if rest else []
    if any(UNSAMPLED in draws["source"] for draws in fits.values()):
        notes.append(
            f"Some targets have a share {UNSAMPLED}. Only their sampled part is scored, so this "
            f"ranking cannot see an effect that lies in {UNSAMPLED}."
        )
    scores = {}
    for name, draws in fits.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scores[name] = _leave_one_out(draws["log_likelihood"].sel(target=targets))
        said = (str(x.message) for x in caught if issubclass(x.category, UserWarning))
        notes += [f"ArviZ says of {name}: {message}" for message in dict.fromkeys(said)]
    table = arviz_stats.compare(scores).rename_axis("fit").reset_index()
    table["rank"] += 1
    pointwise = pd.concat(
        {
            name: xr.Dataset({"elpd": own.elpd_i, "pareto_k": own.pareto_k}).to_dataframe()
            for name, own in scores.items()
        },
        names=["fit", "sample"],
    )
    table["elpd_diff"] = table["elpd_diff"].abs()
    return Ranking(table, pointwise.reset_index(), tuple(notes), tuple(rest))


def _check_one_kind(fits: Mapping[str, xr.Dataset]) -> None:
    kinds = {
        json.loads(draws.attrs["specification"])["sources"] == "predictive": name
        for name, draws in fits.items()
    }
    if len(kinds) > 1:
        raise IsoscapeError(
            f"{kinds[True]} and {kinds[False]} have different kinds of score. A preset scores each "
            "target with the shares that were fitted to it and the default does not, so the preset "
            "would win falsely; compare default fits with each other, or presets with each other."
        )


def _leave_one_out(scores: xr.DataArray) -> "arviz_stats.utils.ELPDData":
    scores = scores.rename(scored_draw="draw")
    efficiency = arviz_stats.ess(scores, method="mean").mean() / scores[..., 0].size
    tree = xr.DataTree.from_dict({"log_likelihood": scores.to_dataset(name="target_score")})
    return arviz_stats.loo(tree, pointwise=True, reff=min(float(efficiency), 1.0))


def _common_targets(fits: Mapping[str, xr.Dataset]) -> tuple[list[str], list[str]]:
    """Give the targets that all fits scored, with the same values, and the others."""
    tables = {name: draws["measured"].to_pandas() for name, draws in fits.items()}
    (first, values), *others = tables.items()
    common = [x for x in values.index if all(x in table.index for table in tables.values())]
    if len(common) < FEWEST_TARGETS:
        raise IsoscapeError(
            f"The fits have {counted(common, 'target')} in common; a comparison needs "
            f"{FEWEST_TARGETS} or more."
        )
    for name, table in others:
        if odd := sorted({*table} ^ {*values}):
            raise IsoscapeError(
                f"{first} and {name} differ in the tracers {', '.join(odd)}, so their scores do "
                f"not compare; fit both with the same {option('tracers')}."
            )
        if not np.allclose(table.loc[common, values.columns], values.loc[common], 1e-9, 0, True):
            raise IsoscapeError(
                f"{first} and {name} were fitted to different values of the targets; give both the "
                f"same table and the same {option('correct')}. If only one has discounted a "
                f"tracer, fit it again with {option('no_unsampled', python='unsampled=False')}."
            )
    rest = sorted({x for table in tables.values() for x in table.index} - {*common})
    return common, rest
