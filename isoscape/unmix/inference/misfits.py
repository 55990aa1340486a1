"""Which targets no mixture of the sources can make, and which of their tracers show it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import helmert, solve_triangular
from scipy.optimize import nnls
from scipy.special import chdtri, ndtri

from isoscape.runtime.progress import Progress, silent
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import elements_of
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.models import PRESETS
from isoscape.unmix.inference.sampler_input import SamplerInput, standardise

ONE, SEVERAL, UNKNOWN = "one tracer", "several tracers", "unknown"
"""The causes of a target's lying outside."""
LEAST_SPARE = 2
"""With one spare tracer, any of them can be blamed for a misfit, and most misfits go unseen."""

_CHANCE, _CHANCE_OF_ONE = 0.05, 0.001
_FEWEST_TO_COMPARE = 5
# However well a river mixes, it does not take the very soils that were sampled.
_UNREPRESENTATIVE = 0.1
_NAMED = 2.0  # SDs
_BEYOND = 3.0  # SDs past every source
_FEWEST_DILUTED = 3
_SHARE_VARIANCE = 0.1  # about that of the prior
# Properties of the bulk, which do not mix in proportion: acidity, conductivity and redox potential.
_BULK = re.compile(
    r"(?<![a-z])(?:(?:soil)?ph(?:w|water|kcl|cacl|ca|h2o|value|wert)?|ec[ew]?|eh|orp|(?:sp)?cond|"
    r"(?-i:[uµμmd]S)\W?c?m)(?![a-z])|redox|condu[ct]t?[ai]|condutiv|leitf",
    re.IGNORECASE,
)
_MODEL = PRESETS["default"].with_options(optimism=0.0)


@dataclass(frozen=True, eq=False)
class Misfits:
    """How each target stands to the sources' mixing space.

    Attributes
    ----------
    table
        The content of mixing_space.csv.
    discounted
        True, as targets by tracers, for the values without which a target lies within that space.
    shares
        The nearest mixture without those, as targets by sources.
    pulls
        For each target, its largest misfit, in SDs of all source samples together.
    least
        For each target, the least share of an added source that could dilute it as it is.
    scales
        The factors, as targets by tracers, that undo a dilution. They are 1 where there is none.
    dilutions
        For each target, the `gain` by which its amounts grow in that, and its `sd`; or else 0.
    drifts
        How far the shares move with one such SD, as targets by sources.
    spare
        How many more tracers differ between the sources than the shares need.
    """

    table: pd.DataFrame
    discounted: pd.DataFrame
    shares: pd.DataFrame
    pulls: pd.Series
    least: pd.Series
    scales: pd.DataFrame
    dilutions: pd.DataFrame
    drifts: pd.DataFrame
    spare: int

    def with_cause(self, cause: str) -> pd.Index:
        """Give the targets that lie outside for this cause."""
        return self.table.index[self.table["cause"] == cause]

    def discount(self, data: Fingerprints) -> Fingerprints:
        """Undo any dilution, and make gaps of the discounted values, unless none would be left."""
        marked = self.discounted.reindex_like(data.targets).eq(True)
        marked.loc[(marked | data.targets.isna()).all(axis="columns")] = False
        return self.undilute(data.changed(targets=data.targets.mask(marked)))

    def undilute(self, data: Fingerprints) -> Fingerprints:
        """Raise the amounts of the diluted targets to those of their sampled part."""
        scales = self.scales.reindex_like(data.targets).fillna(1.0)
        errors, limits = data.target_errors, data.target_limits
        return data.changed(
            targets=data.targets * scales,
            target_errors=None if errors is None else errors * scales,
            target_limits=None if limits is None else limits * scales,
        )


def locate_targets(data: Fingerprints) -> pd.DataFrame:
    """Give a row per target that says whether it lies outside the sources' mixing space.

    A target is `outside` if it lies too far from the nearest mixture of the source means. Its
    `distance` from that is in SDs of those sources. `tracer` is the one that fits worst, and
    `misfit` says by how many SDs. The `cause` is "one tracer", "several tracers", or "unknown"
    where there are too few to tell. `rich` and `poor` name those that lie above and below.
    `dilution` is the part by which all amounts are too low, where that explains the misfit best.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.

    Returns
    -------
    pandas.DataFrame
        A row per target.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> int(unmix.locate_targets(data)["outside"].sum())
    0
    """
    return find_misfits(data).table


def find_misfits(
    data: Fingerprints,
    correction: Correction | None = None,
    progress: Progress = silent,
    apart: Collection[str] = (),
) -> Misfits:
    """Test every target on every tracer that varies among the source samples, and that mixes.

    Targets that are set `apart` do not show how well the river mixes.
    """
    if data.sources_by is not None:
        sites = [find_misfits(own, apart=apart) for own in data.by_site().values()]
        parts = {
            name: pd.concat(getattr(site, name) for site in sites).loc[data.targets.index]
            for name in vars(sites[0]).keys() - {"spare"}
        }
        return Misfits(**parts, spare=min(site.spare for site in sites))
    varies = (data.sds > 1e-12 * data.means.abs()).any() | (data.means.nunique() > 1)
    names = list(varies.index[varies])
    data = data.with_tracers([name for name in names if not _BULK.search(name)] or names)
    problem, index = standardise(data, _MODEL, correction=correction), data.targets.index
    limits = data.targets * np.nan if data.target_limits is None else data.target_limits
    limits = (limits.to_numpy(float) - problem.origin) / problem.scale
    targets = [_Target.of(problem, at, own) for at, own in enumerate(limits)]
    firsts = [target.nearest(~gaps) for target, gaps in zip(targets, problem.gaps.T, strict=True)]
    river = np.flatnonzero(~index.isin(list(apart)))
    scatter = _scatter([targets[at] for at in river], [firsts[at] for at in river])
    is_amount = (problem.rows == 0) & (data.means >= 0).all().to_numpy()
    is_amount &= [not elements_of(name) for name in data.tracers]
    zeros = np.where(is_amount, -problem.origin / problem.scale, np.nan)
    rows, lasts, least, errors = [], [], [], []
    for at, first in enumerate(firsts):
        target = replace(targets[at], part=_part(first.shares, problem.counts, scatter))
        cause, last = target.explain(first, zeros)
        rows.append(_row(np.array(data.tracers), first, last, cause))
        lasts.append(last)
        least.append(target.least_dilution(last, np.where(first.used, zeros, np.nan)))
        errors.append(target.dilution_error(last, zeros))
        progress("Testing the targets", at + 1, len(firsts))
    gains = np.array([last.gain for last in lasts])
    scales, (sds, drifts) = 1 + np.outer(gains, is_amount), zip(*errors, strict=True)
    measured, spread = ~problem.gaps.T, problem.variances.mean(axis=0) + problem.means.var(axis=0)
    pulls = np.abs([last.misfits for last in lasts]) * measured / np.sqrt(spread) / scales
    differing = np.ptp(problem.means, axis=0) > np.sqrt(problem.variances.min(axis=0))
    return Misfits(
        pd.DataFrame(rows, index),
        pd.DataFrame(measured & ~np.array([last.used for last in lasts]), index, data.tracers),
        pd.DataFrame([last.shares for last in lasts], index, data.sources),
        pd.Series(pulls.max(axis=1), index),
        pd.Series(least, index),
        pd.DataFrame(scales, index, data.tracers),
        pd.DataFrame({"gain": gains, "sd": sds}, index),
        pd.DataFrame(list(drifts), index, data.sources),
        int(differing.sum()) - len(data.sources) + 1,
    )


def _part(shares: np.ndarray, counts: np.ndarray, scatter: float) -> float:
    """Give the part of a single sample's variance by which a target may misfit."""
    of_means = (_UNREPRESENTATIVE + shares @ (1 / counts)) * np.linalg.norm(shares)
    return float(min(1.0, of_means + 2 * scatter))


class _Nearest(NamedTuple):
    """The mixture that is nearest to a target in the tracers that are `used`."""

    used: np.ndarray
    telling: np.ndarray  # the same, without the non-detects that agree with this mixture
    shares: np.ndarray
    misfits: np.ndarray  # (tracer,), used or not
    sds: np.ndarray  # (tracer,)
    square: float  # the squared Mahalanobis distance
    gains: np.ndarray  # (tracer,): by how much that would fall without each
    gain: float = 0.0  # by which the target's amounts grow to undo a dilution

    @property
    def spare(self) -> int:
        """How many of the tracers the shares do not need."""
        return int(self.telling.sum()) - len(self.shares) + 1 - (self.gain > 0)

    @property
    def freedom(self) -> int:
        """The same, where a share of zero needs none."""
        return max(self.spare + int((self.shares == 0).sum()), 1)

    @property
    def stands_out(self) -> bool:
        """Whether one tracer fits worse than the worst of so many would by chance."""
        return bool(self.gains.max() > ndtri(_CHANCE_OF_ONE / 2 / self.freedom) ** 2)

    @property
    def fits(self) -> bool:
        """Whether chance explains the misfits."""
        return bool(self.square <= chdtri(self.freedom, _CHANCE)) and not self.stands_out


@dataclass(frozen=True)
class _Target:
    """A target, with the sources as they reach it. It has `part` of a single sample's variance."""

    values: np.ndarray  # (tracer,), as are the errors
    errors: np.ndarray
    means: np.ndarray  # (source, tracer), as are the contents and the SDs
    contents: np.ndarray
    sds: np.ndarray
    correlations: np.ndarray  # (source, tracer, tracer)
    leverages: np.ndarray  # (source,)
    censored: np.ndarray  # (tracer,): whether the value is a detection limit
    amounts: np.ndarray  # (tracer,): the values above nothing, where a dilution is tried; or 0
    part: float = 1.0

    @classmethod
    def of(cls, problem: SamplerInput, at: int, limits: np.ndarray) -> "_Target":
        means, own = problem.means + problem.shifts[..., at], problem.variances
        censored = np.isfinite(limits)
        values = np.where(censored, limits, problem.targets[:, at])
        of_contents = (
            problem.content_variations + problem.content_slopes**2 * own[:, problem.elements]
        )
        return cls(
            values,
            problem.errors[:, at] * ~censored + 1e-12,
            means,
            problem.contents[problem.rows].T,
            np.sqrt(own + problem.offset_variances + of_contents * (means - values) ** 2),
            problem.covariances / np.sqrt(own[:, None] * own[..., None]),
            problem.leverages[:, at],
            censored,
            np.zeros(len(values)),
        )

    def whitening(
        self, shares: np.ndarray, used: np.ndarray, gain: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the matrix that makes the used misfits independent, and every tracer's SD."""
        weights = shares[:, None] * self.contents / (shares @ self.contents)
        sds = self.sds * np.sqrt(weights * (self.part + self.leverages[:, None]))
        covariance = np.einsum("kj,kjl,kl->jl", sds, self.correlations, sds)
        covariance += np.diag(self.errors * (1 + gain * (self.amounts != 0)) ** 2)
        root = np.linalg.cholesky(covariance[used][:, used])
        inverse = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
        return inverse, np.sqrt(np.diag(covariance))

    def nearest(self, used: np.ndarray, start: _Nearest | None = None) -> _Nearest:
        """Find the nearest mixture by reweighted least squares."""
        ones, detected = np.ones(len(self.means)), used & ~self.censored
        shares, gain, rounds = ones / len(ones), 0.0, 4
        misfits = np.zeros(len(used))
        if start is not None:
            shares, gain, misfits, rounds = start.shares, start.gain, start.misfits, 2
        if not detected.any():
            return _Nearest(used, detected, shares, 0.0 * used, 1.0 + used, 0.0, 0.0 * used)
        best, sums = shares, np.append(ones, 0.0)
        for _ in range(rounds):
            # Not the whole step, because a wide source can otherwise come and go by turns.
            shares, telling = (shares + 3 * best) / 4, detected | (used & (misfits < 0))
            inverse, sds = self.whitening(shares, telling, gain)
            gaps = inverse @ np.vstack([self._gaps(shares), -self.amounts])[:, telling].T
            size = np.abs(gaps).max(initial=1.0)
            found = nnls(np.vstack([gaps / size, sums]), np.append(np.zeros(len(gaps)), 1.0))[0]
            best, gain = found[:-1] / (found @ sums), float(found[-1] / (found @ sums))
            misfits = gain * self.amounts - best @ self._gaps(best)
        misfits[self.censored] = misfits[self.censored].clip(max=0)
        white, active = inverse @ misfits[telling], gaps[:, found > 0]
        plane = np.linalg.qr(active[:, 1:] - active[:, :1] * sums[found > 0][1:])[0]
        free = ((inverse - plane @ (plane.T @ inverse)) ** 2).sum(axis=0)
        gains = np.zeros(len(used))
        gains[telling] = (white @ inverse) ** 2 / (free + 1e-6 * (inverse**2).sum(axis=0))
        square = float(white @ white)
        return _Nearest(used, telling, best, misfits, sds, square, np.minimum(gains, square), gain)

    def _gaps(self, shares: np.ndarray) -> np.ndarray:
        return (self.means - self.values) * self.contents / (shares @ self.contents)

    def without(self, found: _Nearest, tracer: np.integer) -> _Nearest:
        """Find the nearest mixture with one tracer fewer."""
        return self.nearest(found.used & (np.arange(len(found.used)) != tracer), found)

    def explain(self, first: _Nearest, zeros: np.ndarray) -> tuple[str, _Nearest]:
        """Give the cause of any misfit, and the nearest mixture without the tracers to blame.

        `zeros` is where each tracer that is an amount would be nothing, and NaN for the others.
        """
        whole = first if self.part == 1 else self.nearest(first.used, first)
        if whole.fits:
            return "", whole
        scores = (self.values - self.means) / np.sqrt(self.sds**2 + self.errors)
        beyond = np.maximum(scores.min(axis=0), -scores.max(axis=0)) * whole.telling
        if whole.spare < 1 or (whole.spare < LEAST_SPARE and beyond.max() < _BEYOND):
            return UNKNOWN, whole
        worst = (whole.gains if whole.spare >= LEAST_SPARE else beyond).argmax()
        rest = self.without(whole, worst)
        if rest.fits and (whole.stands_out or rest.square < whole.square / 2):
            skew = self._skew(rest.misfits[worst], self.values[worst] - zeros[worst])
            is_tail = skew < 1 and skew**2 * (whole.square - rest.square) < _BEYOND**2
            if is_tail:
                return "", whole
            cause = ONE
        else:
            cause, rest = SEVERAL, self._pruned(rest, 0)
        diluted = self._diluted(whole, zeros, rest)
        return (cause, rest) if diluted is None else (SEVERAL, diluted)

    def _pruned(self, found: _Nearest, spare: int) -> _Nearest:
        """Leave out the worst tracers until the rest fit, or only so many are spare."""
        while not found.fits and found.spare > spare:
            found = self.without(found, found.gains.argmax())
        return found

    def _diluted(self, whole: _Nearest, zeros: np.ndarray, rival: _Nearest) -> _Nearest | None:
        """Give the mixture of which all amounts are lower by one factor, if that is simpler."""
        target = replace(self, amounts=np.nan_to_num(self.values - zeros))
        found = target._pruned(target.nearest(whole.used, whole), 1)
        enough = (target.amounts[found.telling] > 0).sum() >= _FEWEST_DILUTED and found.spare > 0
        # The factor costs as much as a tracer that is left out.
        simpler = (found.used.sum() - 1, -found.square) > (rival.used.sum(), -rival.square)
        return found if found.gain > 0 and found.fits and enough and simpler else None

    def dilution_error(self, found: _Nearest, zeros: np.ndarray) -> tuple[float, np.ndarray]:
        """Give the SD of the gain, and the move of the shares that goes with it."""
        if found.gain == 0:
            return 0.0, 0 * found.shares
        target = replace(self, amounts=np.nan_to_num(self.values - zeros))
        basis = helmert(len(self.means))
        slopes = np.vstack([basis @ self._gaps(found.shares), -target.amounts])[:, found.telling]
        design = target.whitening(found.shares, found.telling, found.gain)[0] @ slopes.T
        prior = np.diag([1 / _SHARE_VARIANCE] * len(basis) + [0])
        *others, own = np.linalg.inv(design.T @ design + prior)[-1]
        return float(np.sqrt(own)), others @ basis / np.sqrt(own)

    def _skew(self, misfit: float, amount: float) -> float:
        """Give the factor by which an excess shrinks on a log scale, if a target is like one soil.

        Single soils have long upper tails, and the value of such a soil still tells its source.
        """
        if not 0 < misfit < amount:
            return 1.0
        excess = misfit / (amount - misfit)
        return float(np.log1p(excess) / excess) ** self.part

    def least_dilution(self, found: _Nearest, zeros: np.ndarray) -> float:
        """An added source holds no less than nothing, so only enough of it can lower an amount."""
        poorest = self.means.min(axis=0) - zeros
        known = poorest > 0
        left = (self.values + _NAMED * found.sds - zeros)[known] / poorest[known]
        return float(1 - left.min(initial=1))


def _scatter(targets: list[_Target], firsts: list[_Nearest]) -> float:
    """Give the variance of the targets' misfits about their middle, in that of a single sample.

    Well-mixed sediments agree closely, and then a smaller misfit is beyond chance.
    """
    if len(firsts) < _FEWEST_TO_COMPARE:
        return 1.0
    misfits = pd.DataFrame([np.where(first.telling, first.misfits, np.nan) for first in firsts])
    departures, squares = (misfits - misfits.median()).to_numpy(), []
    for at, first in enumerate(firsts):
        if first.spare < 1:
            squares.append(1.0)
            continue
        inverse = targets[at].whitening(first.shares, first.telling)[0]
        squares.append(((inverse @ departures[at, first.telling]) ** 2).sum() / first.spare)
    return float(np.quantile(squares, 0.75))


def _row(tracers: np.ndarray, first: _Nearest, last: _Nearest, cause: str) -> dict[str, object]:
    scores = last.misfits / last.sds * first.used
    order = np.argsort(-np.abs(scores), kind="stable")
    named = first.used & ~last.used
    if cause == SEVERAL and not last.gain:
        named |= np.abs(scores) > _NAMED
        named[order[:2]] = True
    worst = named.argmax() if cause == ONE else order[0]
    if last.gain and not named.any():
        last, worst = (
            last._replace(misfits=first.misfits),
            np.abs(first.misfits / first.sds * first.used).argmax(),
        )
    return {
        "outside": bool(cause),
        "distance": np.sqrt(first.square),
        "tracer": str(tracers[worst]),
        "misfit": last.misfits[worst] / first.sds[worst],
        "cause": cause,
        "rich": ", ".join(tracers[order][(named & (scores > 0))[order]]),
        "poor": ", ".join(tracers[order][(named & (scores < 0))[order]]),
        "dilution": last.gain / (1 + last.gain),
    }
