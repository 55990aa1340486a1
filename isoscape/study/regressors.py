"""The regression methods that Bataille et al. (2018) compare, each with the settings to try."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVR, LinearSVR

from isoscape.errors import IsoscapeError
from isoscape.evaluation.selection import correlated, select
from isoscape.evaluation.sites import site_groups
from isoscape.forest.classes import with_class_scores
from isoscape.forest.fitting import ForestSettings, Grower, stand_in_trees, standardise
from isoscape.forest.model import Forest, grow_forest
from isoscape.isotopes import DEFAULT, Quantity
from isoscape.study.kriging import krige


@dataclass(frozen=True, eq=False)
class SiteTable:
    """Sites with `lon`, `lat`, the quantity and covariates, and how to grow forests on them."""

    sites: pd.DataFrame
    covariates: tuple[str, ...]
    categorical: Collection[str]
    settings: ForestSettings
    cell_km: float = 1.0
    grower: Grower = stand_in_trees
    quantity: Quantity = DEFAULT

    @property
    def ratios(self) -> np.ndarray:
        """The sites' ratios."""
        return self.sites[self.quantity.name].to_numpy(float)

    @property
    def table(self) -> pd.DataFrame:
        """The sites' covariates."""
        return self.sites[list(self.covariates)]

    @property
    def groups(self) -> np.ndarray:
        """A number for each set of sites that must share a fold."""
        return site_groups(self.sites, self.table, self.cell_km)

    def on(self, rows: np.ndarray) -> "SiteTable":
        """Only the sites in a mask."""
        return replace(self, sites=self.sites[rows])

    def without(self, names: Collection[str]) -> "SiteTable":
        """Only the other covariates."""
        return replace(self, covariates=tuple(it for it in self.covariates if it not in names))

    def forest(self, targets: pd.DataFrame | None = None, **changes: Any) -> Forest:
        """The forest of these sites, with some of its settings changed.

        Given `targets`, it need hold for those alone, and is the one that a build's fold has.
        """
        classes = [name for name in self.categorical if name in self.covariates]
        settings = replace(self.settings, **changes)
        table = pd.concat([self.table, None if targets is None else targets[[*self.covariates]]])
        ratios, known = np.resize(self.ratios, len(table)), np.arange(len(table)) < len(self.sites)
        return grow_forest(table, ratios, classes, settings, None, self.grower, known)


class Method(NamedTuple):
    """`learn(training, targets, **settings)` predicts the ratios of a frame of other places."""

    label: str
    learn: Callable[..., np.ndarray]
    grid: Mapping[str, list[Any]] = {}
    left_out: tuple[str, ...] = ()

    @property
    def candidates(self) -> list[dict[str, Any]]:
        """Every combination of the settings."""
        return list(ParameterGrid(dict(self.grid)))

    def predict(self, training: SiteTable, targets: pd.DataFrame, **settings: Any) -> np.ndarray:
        """The targets' ratios. Their own measurements, if any, are not passed on."""
        targets = targets.drop(columns=training.quantity.name, errors="ignore")
        if not np.ptp(training.ratios):
            return np.full(len(targets), training.ratios[0])
        with warnings.catch_warnings():
            # As in R, a fixed number of iterations is part of the method.
            warnings.simplefilter("ignore", ConvergenceWarning)
            # Cubist makes up names when it is fitted, and then misses them.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return self.learn(training.without(self.left_out), targets, **settings)


def forest(training: SiteTable, targets: pd.DataFrame, **changes: Any) -> np.ndarray:
    """The mean of the forest that a build grows."""
    return training.forest(targets, **changes).distribution(targets, [])[0]


def selected_forest(training: SiteTable, targets: pd.DataFrame) -> np.ndarray:
    """That forest, on the covariates that VSURF picks from the training sites."""
    chosen = select(training.table, training.ratios, training.categorical, training.settings.seed)
    return forest(replace(training, covariates=chosen.prediction), targets)


def _features(training: SiteTable, targets: pd.DataFrame, ranks: bool) -> list[np.ndarray]:
    """Standardised covariates, with classes as scores. `ranks` first takes away their skew."""
    tables = with_class_scores(
        training.table, training.ratios, training.categorical, targets[list(training.covariates)]
    )
    arrays = [table.to_numpy(float) for table in tables]
    ranking = QuantileTransformer(n_quantiles=min(100, len(arrays[0])), subsample=None)
    for step in (ranking, StandardScaler()) if ranks else (StandardScaler(),):
        arrays = [step.fit_transform(arrays[0]), step.transform(arrays[1])]
    return arrays


def _regress(model: Any, training: SiteTable, targets: pd.DataFrame, ranks: bool) -> np.ndarray:
    known, wanted = _features(training, targets, ranks)
    values, centre, scale = standardise(training.ratios)
    # Boosting would check our own settings again for each of its trees.
    with config_context(skip_parameter_validation=True):
        return centre + scale * model.fit(known, values).predict(wanted)


def _filtered(training: SiteTable) -> SiteTable:
    return training.without(correlated(training.table, training.categorical))


def _glm(training: SiteTable, targets: pd.DataFrame, ranks: bool, filtered: bool) -> np.ndarray:
    training = _filtered(training) if filtered else training
    return _regress(LinearRegression(), training, targets, ranks)


def _gam(training: SiteTable, targets: pd.DataFrame, ranks: bool, penalty: float) -> np.ndarray:
    from pygam import LinearGAM

    return _regress(LinearGAM(n_splines=8, lam=penalty), _filtered(training), targets, ranks)


def _linear_svm(training: SiteTable, targets: pd.DataFrame, ranks: bool, cost: float) -> np.ndarray:
    model = LinearSVR(C=cost, epsilon=0.1, random_state=training.settings.seed)
    return _regress(model, training, targets, ranks)


def _radial_svm(
    training: SiteTable, targets: pd.DataFrame, ranks: bool, cost: float, sharpness: float
) -> np.ndarray:
    model = SVR(C=cost, gamma=sharpness / len(training.covariates))
    return _regress(model, training, targets, ranks)


def _network(training: SiteTable, targets: pd.DataFrame, units: int, decay: float) -> np.ndarray:
    seed = training.settings.seed
    model = MLPRegressor(
        hidden_layer_sizes=(units,),
        activation="logistic",
        solver="lbfgs",
        alpha=decay,
        random_state=seed,
    )
    return _regress(model, training, targets, ranks=True)


def _boosting(training: SiteTable, targets: pd.DataFrame, depth: int, trees: int) -> np.ndarray:
    model = GradientBoostingRegressor(
        n_estimators=trees,
        learning_rate=0.03,
        max_depth=depth,
        subsample=0.5,
        max_features="sqrt",
        min_samples_leaf=5,
        random_state=training.settings.seed,
    )
    return _regress(model, training, targets, ranks=False)


def _cubist(
    training: SiteTable, targets: pd.DataFrame, committees: int, neighbours: int | None
) -> np.ndarray:
    from cubist import Cubist

    model = Cubist(n_committees=committees, neighbors=neighbours, random_state=0)
    return _regress(model, training, targets, ranks=False)


def _kriging(
    training: SiteTable, targets: pd.DataFrame, variogram: str, trends: int = 0
) -> np.ndarray:
    """Any drift is in the covariates' first principal components, which are of full rank."""
    values, centre, scale = standardise(training.ratios)
    drift = None
    if trends:
        known, wanted = _features(training, targets, ranks=True)
        if count := min(trends, int(np.linalg.matrix_rank(known, rtol=1e-4)), len(known) // 5):
            components = PCA(count, whiten=True, svd_solver="full").fit(known)
            drift = components.transform(known), components.transform(wanted)
    return centre + scale * krige(training.sites, values, targets, variogram, drift)


def own_methods(regressors: Mapping[str, Any], taken: Collection[str]) -> dict[str, Method]:
    """A user's scikit-learn regressors, by name."""
    if not isinstance(regressors, Mapping):
        raise IsoscapeError('Give each regressor a name, as in regressors={"ridge": Ridge()}.')
    for name, regressor in regressors.items():
        if not isinstance(name, str) or name in taken:
            raise IsoscapeError(f"regressors: {name!r} is no free name; choose another.")
        is_whole = all(hasattr(regressor, it) for it in ("fit", "predict", "get_params"))
        if isinstance(regressor, type) or not is_whole:
            raise IsoscapeError(
                f"regressors: {name!r} is no scikit-learn regressor, as Ridge() is."
            )
    return {name: Method(name, partial(_own, name, it)) for name, it in regressors.items()}


def _own(name: str, regressor: Any, training: SiteTable, targets: pd.DataFrame) -> np.ndarray:
    """On the covariates in their own units. Many a default fails on a spread of 0.001."""
    known, wanted = with_class_scores(
        training.table, training.ratios, training.categorical, targets[list(training.covariates)]
    )
    values, centre, scale = standardise(training.ratios)
    try:
        predicted = np.ravel(clone(regressor).fit(known, values).predict(wanted)).astype(float)
    except Exception as error:
        raise IsoscapeError(f"regressors: {name!r} failed on a fold: {error}") from error
    if len(predicted) != len(wanted) or not np.isfinite(predicted).all():
        raise IsoscapeError(f"regressors: {name!r} must predict one finite number for each site.")
    return centre + scale * predicted


_BOTH = [False, True]
_VARIOGRAMS = ["exponential", "spherical"]

METHODS = {
    "forest": Method("Forest, as built", forest),
    "tuned_forest": Method(
        "Forest, tuned",
        forest,
        {"covariate_share": [0.15, 0.33], "smallest_leaf": [1, 2, 5]},
    ),
    "gradient_boosting": Method(
        "Gradient boosting", _boosting, {"depth": [3, 6], "trees": [150, 400]}
    ),
    "cubist": Method("Cubist", _cubist, {"committees": [1, 10], "neighbours": [None, 9]}),
    "neural_network": Method("Neural network", _network, {"units": [3, 10], "decay": [1, 3, 10]}),
    "svm_radial": Method(
        "SVM, radial", _radial_svm, {"ranks": _BOTH, "cost": [1, 3], "sharpness": [1, 3]}
    ),
    "svm_linear": Method("SVM, linear", _linear_svm, {"ranks": _BOTH, "cost": [0.01, 0.1, 1]}),
    "gam": Method("GAM", _gam, {"ranks": _BOTH, "penalty": [0.1, 3, 100]}),
    "glm": Method("GLM", _glm, {"ranks": _BOTH, "filtered": _BOTH}),
    "ordinary_kriging": Method("Ordinary kriging", _kriging, {"variogram": _VARIOGRAMS}),
    "universal_kriging": Method(
        "Universal kriging", _kriging, {"variogram": _VARIOGRAMS, "trends": [5, 30]}
    ),
}
