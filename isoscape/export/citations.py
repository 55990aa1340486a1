"""The works that methods paragraphs cite."""

_REFERENCES = {
    "Amiot et al. (2017)": "The Science of Nature 104: 47.",
    "Bataille and Bowen (2012)": "Mapping 87Sr/86Sr variations in bedrock and water for large "
    "scale provenance studies. Chemical Geology 304-305: 39-52.",
    "Bataille et al. (2018)": "A bioavailable strontium isoscape for Western Europe: a machine "
    "learning approach. PLoS ONE 13: e0197386.",
    "Chenery et al. (2012)": "The oxygen isotope relationship between the phosphate and structural "
    "carbonate fractions of human bioapatite. Rapid Communications in Mass Spectrometry 26: "
    "309-319.",
    "Clark et al. (1999)": "Seed dispersal near and far: patterns across temperate and tropical "
    "forests. Ecology 80: 1475-1494.",
    "Cooper et al. (2014)": "Sensitivity of fluvial sediment source apportionment to mixing model "
    "assumptions: a Bayesian model comparison. Water Resources Research.",
    "Daux et al. (2008)": "Oxygen isotope fractionation between human phosphate and water "
    "revisited. Journal of Human Evolution 55: 1138-1147.",
    "Delgado Huertas et al. (1995)": "Geochimica et Cosmochimica Acta 59: 4299.",
    "Genuer et al. (2015)": "VSURF: an R package for variable selection using random forests. The "
    "R Journal 7: 19-33.",
    "Kim et al. (2015)": "Normalization of stable isotope data for carbonate minerals: "
    "implementation of IUPAC guidelines. Geochimica et Cosmochimica Acta 158: 276-289.",
    "Kusack et al. (2023)": "Assigning harvested waterfowl to geographic origin using feather δ2H "
    "isoscapes: what is the best analytical approach? PLoS ONE 18.",
    "Linnenbrink et al. (2024)": "kNNDM CV: k-fold nearest-neighbour distance matching "
    "cross-validation for map accuracy estimation. Geoscientific Model Development 17: 5897-5912.",
    "Ma et al. (2020)": "assignR: an R package for isotope-based geographic assignment. Methods "
    "in Ecology and Evolution 11: 996.",
    "Meinshausen (2006)": "Quantile regression forests. Journal of Machine Learning Research 7: "
    "983-999.",
    "Meyer and Pebesma (2021)": "Predicting into unknown space? Estimating the area of "
    "applicability of spatial prediction models. Methods in Ecology and Evolution 12: 1620-1633.",
    "Romano et al. (2019)": "Conformalized quantile regression. Advances in Neural Information "
    "Processing Systems 32.",
    "Stock et al. (2018)": "Analyzing mixing systems using a new generation of Bayesian tracer "
    "mixing models. PeerJ 6: e5096.",
    "Vehtari et al. (2021)": "Rank-normalization, folding, and localization: an improved R-hat for "
    "assessing convergence of MCMC. Bayesian Analysis 16: 667-718.",
}


def references(paragraph: str) -> list[str]:
    """The works that a paragraph cites."""
    plain = paragraph.replace("(", "")
    return [
        f"{work}. {details}"
        for work, details in _REFERENCES.items()
        if work.replace("(", "").rstrip(")") in plain
    ]
