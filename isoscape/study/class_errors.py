"""Where a forest errs, by class of rock or land cover."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from isoscape import bedrock
from isoscape.evaluation.scores import accuracy
from isoscape.study.regressors import SiteTable


def by_class(
    problem: SiteTable, predicted: np.ndarray, names: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """The errors, and the median spread between substrates, in each class of each covariate."""
    sites = problem.sites.assign(_predicted=predicted)
    return pd.DataFrame(
        [
            {"covariate": covariate, "class": label, "sites": len(group)}
            | accuracy(group["sr87_sr86"].to_numpy(), group["_predicted"].to_numpy())
            | {"sites_with_spread": group["substrate_sd"].count()}
            | {"substrate_sd": group["substrate_sd"].dropna().median()}
            for covariate, labels in names.items()
            for label, group in sites.groupby(labels)
        ],
        columns=[
            *("covariate", "class", "sites", "rmse", "mae", "bias"),
            *("sites_with_spread", "substrate_sd"),
        ],
    )


def class_names(problem: SiteTable, has_geology: bool) -> dict[str, pd.Series]:
    """Each site's class in words or as its code, for every class covariate."""
    names = {name: problem.sites[name].map("{:.10g}".format) for name in problem.categorical}
    if has_geology:
        names["lithology"] = problem.sites["lithology"].map(bedrock.CLASSES)
    return names
