"""One specification of a mixing model, and the presets that have names."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from isoscape.errors import IsoscapeError


class MixingModel(BaseModel):
    """The choices that make a mixing model. The defaults are M1 of Cooper et al. (2014).

    Parameters
    ----------
    name
        What reports call it.
    description
        A sentence on it, for reports.
    proportions
        The prior of the shares. "ilr", "clr" and "dirichlet" learn one distribution for all
        targets. "baseline" centres every target on the first, as MixSIAR's fixed effect does.
        "separate" fits each target on its own, under a fixed Dirichlet prior.
    concentration
        Each source's weight in the Dirichlet prior of "separate" shares. Below 1, it expects that
        some source gives little.
    centre_variance
        The prior variance of the log-ratios' mean; 0 fixes that mean.
    spread_shape, spread_rate
        The inverse-gamma prior of the log-ratios' variance, or of the Dirichlet's parameters.
    common_spread
        Whether all log-ratios have the same variance.
    sources
        "empirical" takes the samples' mean and spread as known. "full" and "mixsiar" learn them
        from sources and targets together, under Cooper's or MixSIAR's priors. "predictive" takes a
        regularised, heavy-tailed distribution of a sample not yet seen.
    mixed_samples
        The most samples of a "predictive" source that a target may blend. Their number is unknown,
        and log-uniform from 1.
    optimism
        The share by which a "predictive" source's variance grows in the directions between sources.
    redundancy
        How far a "predictive" source's tracers repeat each other, beyond the correlations that its
        samples show. However many there are, the spare ones count as fewer than 1 / redundancy.
    robust
        Whether outliers among a source's samples are left out, and, with a handful of samples, a
        tracer's variance borrows from the other tracers'.
    rounded
        Whether the samples' means and SDs are rounded to the data's decimals, as fingR does.
    time_varying
        Whether each target draws its own source material, or all share one draw.
    source_covariance
        Whether the tracers of a source are correlated.
    residual
        Error beyond the sources' spread: a full "covariance", a "diagonal" one, a "factor" on each
        tracer's variance, or "none".
    residual_freedom
        The degrees of freedom of a residual covariance's Wishart prior, if more than the least: the
        number of tracers, or one more in MixSIAR.
    instrument_error
        Whether each target's stated measurement variance is added as known.
    method
        Bayesian inference, or least squares on Monte Carlo draws.
    goodness
        The goodness of fit that a least-squares solution must exceed.
    """

    # Stored specifications leave out newer fields, so a field's default never changes.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = "custom"
    description: str = ""
    proportions: Literal["ilr", "clr", "dirichlet", "baseline", "separate"] = "ilr"
    concentration: float = Field(default=1.0, ge=0.1)
    centre_variance: float = Field(default=1.0, ge=0)
    spread_shape: float = Field(default=2.0, gt=0)
    spread_rate: float = Field(default=1.0, gt=0)
    common_spread: bool = False
    sources: Literal["empirical", "full", "mixsiar", "predictive"] = "empirical"
    mixed_samples: int = Field(default=1, ge=1)
    optimism: float = Field(default=0.0, ge=0)
    redundancy: float = Field(default=0.0, ge=0, le=1)
    robust: bool = False
    rounded: bool = False
    time_varying: bool = True
    source_covariance: bool = True
    residual: Literal["covariance", "diagonal", "factor", "none"] = "covariance"
    residual_freedom: int = Field(default=0, ge=0)
    instrument_error: bool = False
    method: Literal["bayes", "least-squares"] = "bayes"
    goodness: float = Field(default=0.95, lt=1)

    @property
    def learns_sources(self) -> bool:
        """Whether the targets inform source values that they all share."""
        return self.sources in ("full", "mixsiar") or not self.time_varying

    @property
    def fits_apart(self) -> bool:
        """Whether each target is fitted without the others."""
        return self.proportions == "separate" or self.method == "least-squares"

    @property
    def needs_instrument(self) -> bool:
        """Whether the model cannot do without a measurement error for every tracer."""
        wishart = self.residual == "covariance" and self.sources != "mixsiar"
        return wishart or self.method == "least-squares"

    def with_options(self, **options: Any) -> "MixingModel":
        """Give a copy with some choices changed.

        Parameters
        ----------
        **options
            New values for its fields.
        """
        if not options:
            return self
        changes = ", ".join(f"{key}={value}" for key, value in options.items())
        if options.get("sources", self.sources) != "predictive":
            options = {"mixed_samples": 1, "optimism": 0.0, "redundancy": 0.0} | options
        if options.get("proportions", self.proportions) != "separate":
            options = {"concentration": 1.0} | options
        label = {"name": f"{self.name} with {changes}", "description": f"Based on {self.name}."}
        try:
            return MixingModel(**{**self.model_dump(), **label, **options})
        except ValidationError as error:
            first = error.errors()[0]
            why = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                why = f"the options are {', '.join(list(MixingModel.model_fields)[2:])}"
            raise IsoscapeError(f"{self.name} cannot take {changes}: {why}.") from None

    @model_validator(mode="after")
    def _check_combination(self) -> "MixingModel":
        latent, separate = self.sources in ("full", "mixsiar"), self.proportions == "separate"
        conflicts = {
            "least squares needs sources=empirical": (
                self.method == "least-squares" and self.sources != "empirical"
            ),
            "separate targets need residual=none": separate and self.residual != "none",
            "sources=predictive needs proportions=separate": (
                self.sources == "predictive" and not separate
            ),
            "concentration needs proportions=separate": self.concentration != 1 and not separate,
            "mixed_samples, optimism and redundancy need sources=predictive": (
                self.sources != "predictive"
                and (self.mixed_samples > 1 or self.optimism > 0 or self.redundancy > 0)
            ),
            "proportions=baseline and residual=factor need sources=mixsiar or sources=full": (
                not latent and (self.proportions == "baseline" or self.residual == "factor")
            ),
            "learnt sources need source_covariance=false": latent and self.source_covariance,
            "learnt sources that vary in time cannot have residual=covariance": (
                latent and self.time_varying and self.residual == "covariance"
            ),
            "rounded=true needs source_covariance=false": self.rounded and self.source_covariance,
            "sources=full needs time_varying=true": (
                self.sources == "full" and not self.time_varying
            ),
            "time_varying=false needs residual=covariance or residual=diagonal": (
                not self.time_varying and self.residual in ("factor", "none")
            ),
            "residual=covariance already holds the instrument error": (
                self.instrument_error and self.residual == "covariance"
            ),
        }
        for rule, broken in conflicts.items():
            if broken:
                raise ValueError(rule)
        return self


def _preset(name: str, description: str, **options: Any) -> tuple[str, MixingModel]:
    return name, MixingModel(name=name, description=description, **options)


_MIXSIAR = {
    "proportions": "baseline",
    "sources": "mixsiar",
    "rounded": True,
    "source_covariance": False,
    "residual": "none",
}
_NO_COVARIANCE = {"source_covariance": False, "residual": "diagonal"}

PRESETS: dict[str, MixingModel] = dict(
    [
        _preset(
            "default",
            "Each target on its own, as a blend of an unknown number of samples, with correlated "
            "tracers, heavy tails and instrument error.",
            proportions="separate",
            concentration=0.4,
            sources="predictive",
            mixed_samples=300,
            optimism=0.2,
            redundancy=0.07,
            robust=True,
            residual="none",
            instrument_error=True,
        ),
        _preset("mixsiar", "MixSIAR's process error, all targets jointly.", **_MIXSIAR),
        _preset(
            "mixsiar-separate",
            "MixSIAR's process error, each target on its own.",
            **_MIXSIAR | {"proportions": "separate"},
        ),
        _preset(
            "mixsiar-residual",
            "MixSIAR's residual error, all targets jointly.",
            **_MIXSIAR | {"residual": "covariance", "time_varying": False},
        ),
        _preset(
            "mixsiar-process-residual",
            "MixSIAR's process times residual error, all targets jointly.",
            **_MIXSIAR | {"residual": "factor"},
        ),
        _preset("M1", "Cooper's benchmark: empirical Bayes, ILR shares, all covariances."),
        _preset(
            "M2",
            "M1 with an inverse-gamma(0.001, 0.001) variance between targets.",
            spread_shape=0.001,
            spread_rate=0.001,
        ),
        _preset("M3", "M1 with a vague prior on the mean log-ratios.", centre_variance=1000),
        _preset("M4", "M1 with the mean log-ratios fixed at equal shares.", centre_variance=0),
        _preset("M5", "M1 with one variance for all log-ratios.", common_spread=True),
        _preset("M6", "M1 without source covariance.", source_covariance=False),
        _preset("M7", "M1 without residual covariance.", residual="diagonal"),
        _preset("M8", "M1 without any covariance.", **_NO_COVARIANCE),
        _preset("M9", "M1 with the same source material in every target.", time_varying=False),
        _preset("M10", "M1 with centred log-ratios.", proportions="clr"),
        _preset("M11", "M1 with Dirichlet shares.", proportions="dirichlet"),
        _preset("M12", "M8 in full Bayes.", sources="full", **_NO_COVARIANCE),
        _preset(
            "M13",
            "Monte Carlo least squares with a goodness-of-fit filter.",
            method="least-squares",
        ),
    ]
)

COOPER = tuple(f"M{number}" for number in range(1, 14))

DISSOLVED = PRESETS["default"].model_copy(
    update={"mixed_samples": 1, "optimism": 0.0, "redundancy": 0.0}
)
"""The default for a river's tributaries. A map's error does not average away, as the scatter
among soils does."""
DISSOLVED_SCALE = 1.960 / 2.776
"""Of their SDs, so that the model's Student's t has the same 95% interval as the map."""


def find_model(model: str | MixingModel) -> MixingModel:
    """Give the preset of this name, in any letter case."""
    if isinstance(model, MixingModel):
        return model
    for name, preset in PRESETS.items():
        if name.casefold() == model.strip().casefold():
            return preset
    named = ", ".join(name for name in PRESETS if name not in COOPER)
    raise IsoscapeError(f"There is no model {model!r}; choose {named}, or M1 to M13.")


Model = MixingModel
"""Its name as `isoscape.unmix.Model`, where no other model can be meant."""
