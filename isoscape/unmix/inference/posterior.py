"""The draws of a fit that has converged.

The diagnostics are those of Vehtari et al. (2021), and equal ArviZ's. Its import, and its ranking
of each share three times, would each take longer than a usual sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy.fft import next_fast_len
from scipy.special import ndtri

from isoscape import __version__
from isoscape.errors import IsoscapeError
from isoscape.runtime.describing import counted, describe
from isoscape.unmix.inference.models import MixingModel
from isoscape.unmix.inference.regression import Regression
from isoscape.unmix.ranks import doubled_ranks

QUANTILES = (2.5, 25, 50, 75, 97.5)
FORMAT_VERSION = 2


class NotConvergedError(IsoscapeError):
    """The budget ran out before every share had converged, so there is no result."""


@dataclass(frozen=True, eq=False, repr=False)
class SharePosterior:
    """The share of each source in each target.

    Attributes
    ----------
    model
        The model that was fitted.
    shares
        Draws from 0 to 1, with the dimensions chain, draw, sample and source.
    ess, rhat
        Bulk effective sample size and rank-normalised R-hat, as samples by sources. They are NaN
        for "Unsampled" in a sample that has none of it.
    evaluations
        The most evaluations of the likelihood that any chain took.
    seed
        The seed that repeats the fit.
    members
        For each target, the sample that holds its shares: itself, unless they were grouped.
    acceptance
        For least squares, the fraction of each target's solutions that passed the filter.
    notes
        What the model assumed about these data.
    prior
        The Dirichlet weights that were given, in the sources' order.
    regression
        The effects that were asked for.
    groups
        Draws of the shares at each level or value of an effect: chain, draw, group and source.
        They are shares of the sampled part, without "Unsampled".
    spreads
        Draws of the SD of each random factor, in log-ratios: chain, draw and factor.
    scorer
        Gives each target's log likelihood, for leave-one-out: chain, scored draw and target.
    """

    model: MixingModel
    shares: xr.DataArray
    ess: pd.DataFrame
    rhat: pd.DataFrame
    evaluations: int
    seed: int
    members: pd.Series
    acceptance: pd.Series | None = None
    notes: tuple[str, ...] = ()
    prior: np.ndarray | None = None
    regression: Regression | None = None
    groups: xr.DataArray | None = None
    spreads: xr.DataArray | None = None
    scorer: Callable[[], xr.DataArray] | None = None

    def __repr__(self) -> str:
        return describe(self, *self.in_brief())

    def in_brief(self) -> list[str]:
        """Name the model, count the samples and give each source's mean share."""
        means = self.shares.mean(["chain", "draw", "sample"]).to_series()
        shares = ", ".join(f"{source} {share:.0%}" for source, share in means.items())
        return [f"{self.model.name} model", counted(self.ess, "sample"), f"on average {shares}"]

    def beside(self, other: "SharePosterior", targets: pd.Index) -> "SharePosterior":
        """Add the samples of another fit.

        Parameters
        ----------
        other
            A fit of other targets by the same model.
        targets
            The targets of both, in the order wanted.
        """
        members = pd.concat([self.members, other.members])[targets].rename(self.members.name)
        ess, rhat = (pd.concat([getattr(self, x), getattr(other, x)]) for x in ("ess", "rhat"))
        order = list(targets if set(targets) == set(ess.index) else ess.index)
        shares = xr.concat([self.shares, other.shares], "sample", join="inner").sel(sample=order)
        return replace(
            self, shares=shares, ess=ess.loc[order], rhat=rhat.loc[order], members=members
        )

    def pooled(self) -> np.ndarray:
        """Give the draws of all chains as (draw, sample, source)."""
        return self.shares.to_numpy().reshape(-1, *self.shares.shape[2:])

    def medians(self) -> pd.DataFrame:
        """Give the median shares, as samples by sources. They need not sum to 1."""
        return pd.DataFrame(np.median(self.pooled(), axis=0), self.ess.index, self.ess.columns)

    def summary(self) -> pd.DataFrame:
        """Give a row per sample and source: mean, SD, quantiles, ESS and R-hat."""
        index = pd.MultiIndex.from_product([self.ess.index, self.ess.columns])
        table = _describe(self.pooled().reshape(-1, len(index)), index)
        diagnostics = {"ess": self.ess.to_numpy().ravel(), "rhat": self.rhat.to_numpy().ravel()}
        return table.assign(**diagnostics).dropna(subset="ess").reset_index()

    def average(self) -> pd.DataFrame:
        """Give a row per source: the posterior of its share averaged over the samples."""
        return _describe(self.average_draws(), self.shares.get_index("source")).reset_index()

    def average_draws(self) -> np.ndarray:
        """Give (draw, source) draws of the shares averaged over the samples.

        Samples that were fitted apart still share the error of the sources' means. How much is
        unknown, so their errors are taken as wholly shared, which gives the widest interval.
        """
        draws = np.sort(self.pooled(), axis=0) if self.model.fits_apart else self.pooled()
        return draws.mean(axis=1)

    def to_dataset(self) -> xr.Dataset:
        """Give the draws with all that is needed to repeat them."""
        attributes = {
            "format_version": FORMAT_VERSION,
            "isoscape_version": __version__,
            "model": self.model.name,
            "specification": self.model.model_dump_json(),
            "seed": str(self.seed),
        }
        groups = None if self.groups is None else self.groups.reindex(source=self.shares["source"])
        arrays = {"share": self.shares, "group_share": groups, "spread": self.spreads}
        return xr.Dataset({x: it for x, it in arrays.items() if it is not None}, attrs=attributes)


def summarise(draws: xr.DataArray) -> pd.DataFrame:
    """Give the columns of shares.csv for draws with the dimensions chain, draw and two more."""
    labels = [draws[name].to_numpy() for name in draws.dims[2:]]
    index, values = pd.MultiIndex.from_product(labels, names=["sample", "source"]), draws.to_numpy()
    ess, rhat = diagnose(np.moveaxis(values, 1, -1))
    table = _describe(values.reshape(-1, len(index)), index)
    return table.assign(ess=ess.ravel(), rhat=rhat.ravel()).reset_index()


def _describe(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    quantiles = np.percentile(draws, QUANTILES, axis=0)
    columns = {f"q{level:g}": values for level, values in zip(QUANTILES, quantiles, strict=True)}
    moments = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
    return pd.DataFrame(moments | columns, index)


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the bulk ESS and the R-hat of (chain, ..., draw) draws. R-hat is NaN for a constant."""
    chains, *shape, count = draws.shape
    half = count // 2
    size = 2 * chains * half
    scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    ess, rhat = np.empty(shape), np.empty(shape)
    for index in np.ndindex(*shape):
        series = draws[:, *index]
        split = np.concatenate([series[:, :half], series[:, -half:]])
        bulk = scores[doubled_ranks(split)]
        tails = scores[doubled_ranks(np.abs(split - np.median(split)))]
        with np.errstate(invalid="ignore", divide="ignore"):
            ess[index] = _effective_size(bulk)
            rhat[index] = max(_rhat(bulk), _rhat(tails))
    return ess, rhat


def _rhat(chains: np.ndarray) -> float:
    between = chains.mean(axis=1).var(ddof=1) / chains.var(axis=1, ddof=1).mean()
    return np.sqrt(between + 1 - 1 / chains.shape[1])


def _effective_size(chains: np.ndarray) -> float:
    """From Geyer's initial monotone sequence: sums of two autocorrelations, while positive."""
    if not np.ptp(chains):
        return chains.size
    count, means = chains.shape[1], chains.mean(axis=1, keepdims=True)
    spectra = np.fft.rfft(chains - means, length := next_fast_len(2 * count, real=True))
    covariances = np.fft.irfft(np.square(np.abs(spectra)).mean(axis=0), length)[:count] / count
    within, whole = covariances[0] * count / (count - 1), covariances[0] + means.var(ddof=1)
    correlations = np.r_[1, 1 - (within - covariances[1:]) / whole]
    pairs = correlations[: (count - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    end = np.argmax(np.r_[pairs[:-1] <= 0, True])
    last = correlations[2 * end] if pairs[end] >= 0 else max(correlations[2 * end], 0)
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() + last - 1
    return chains.size / max(time, 1 / np.log10(chains.size))


Posterior = SharePosterior
"""Its name as `isoscape.unmix.Posterior`, where no other posterior can be meant."""
