"""Derive the bedrock model's tables of rock names and of ages from the standard vocabularies.

    python scripts/derive_vocabularies.py FOLDER

FOLDER holds `simplelithology.ttl`, from github.com/GeoscienceAustralia/cgi-vocabs, and `chart.ttl`,
from github.com/i-c-stratigraphy/chart. Both are CC BY 4.0.
"""

import sys
from pathlib import Path

import pandas as pd
from rdflib import RDF, SKOS, TIME, Graph, Namespace

TARGET = Path(__file__).parents[1] / "isoscape/bedrock/vocabularies"
LANGUAGES = ("en", "fr", "de", "es", "pt", "it")
CHART = Namespace("http://resource.geosciml.org/classifier/ics/ischart/")
RANK = Namespace("http://resource.geosciml.org/ontology/timescale/gts#").rank


def lithology(folder: Path) -> pd.DataFrame:
    """Each rock, the broader rocks that it is a kind of, and its names."""
    graph = Graph().parse(folder / "simplelithology.ttl")
    return pd.DataFrame(
        {
            "concept": _name(concept),
            "broader": " ".join(sorted(map(_name, graph.objects(concept, SKOS.broader)))),
            **_labels(graph, concept),
        }
        for concept in sorted(graph.subjects(RDF.type, SKOS.Concept))
    )


def chart(folder: Path) -> pd.DataFrame:
    """Each interval's rank, its limits in Ma, and its names."""
    graph = Graph().parse(folder / "chart.ttl")
    intervals = pd.DataFrame(
        {
            "concept": _name(concept),
            "rank": min(map(_name, graph.objects(concept, RANK))),
            "top": float(graph.value(graph.value(concept, TIME.hasEnd), CHART.inMYA)),
            "base": float(graph.value(graph.value(concept, TIME.hasBeginning), CHART.inMYA)),
            **_labels(graph, concept),
        }
        for concept in graph.subjects(RDF.type, SKOS.Concept)
        if graph.value(concept, TIME.hasEnd)
    ).set_index("concept")
    # The file lets the Ludlow run on through the Pridoli, which follows it.
    intervals.loc["Ludlow", "top"] = intervals.loc["Pridoli", "base"]
    # It also gives two intervals the names of others.
    intervals.loc["Neoproterozoic", "pt"] = intervals.loc["Neoproterozoic", "es"]
    intervals.loc["Archean", "es"] = intervals.loc["Archean", "es"].replace("|Hadeano", "")
    return intervals.reset_index().sort_values(["top", "base", "concept"], ignore_index=True)


def _name(address: object) -> str:
    return str(address).rsplit("/", 1)[-1]


def _labels(graph: Graph, concept: object) -> dict[str, str]:
    labels = list(graph.objects(concept, SKOS.prefLabel | SKOS.altLabel))
    return {
        language: "|".join(
            sorted({str(it) for it in labels if (it.language or "")[:2] == language})
        )
        for language in LANGUAGES
    }


TABLES = {"iugs_lithology.csv": lithology, "ics_chart.csv": chart}

if __name__ == "__main__":
    for name, derive in TABLES.items():
        derive(Path(sys.argv[1])).to_csv(TARGET / name, index=False, lineterminator="\n")
