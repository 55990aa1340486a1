"""The bedrock model's parameters from GEOROC's rocks, and its predictions for held-out ones."""

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH
from isoscape.bedrock.lithology import interpret
from isoscape.bedrock.radiogenic import (
    CRUST_AGE,
    CRUST_INITIAL_RATIO,
    ingrowth,
    quartiles,
    read_parameters,
)

FOLDS = 10
LOCALITY_DEGREES = 5
QUARTERS = np.array([0.25, 0.5, 0.75])
UPPER_CRUST_RB_SR = 84 / 320  # Rudnick and Gao (2003)
IGNEOUS = {
    "va": "acid_volcanic",
    "vi": "intermediate_volcanic",
    "vb": "basic_volcanic",
    "pa": "acid_plutonic",
    "pi": "intermediate_plutonic",
    "pb": "basic_plutonic",
}
# Rocks known by name: their parent, and GEOROC's names for them.
NAMED = {
    "granite": ("pa", "granite monzogranite syenogranite leucogranite adamellite"),
    "granodiorite": ("pa", "granodiorite tonalite trondhjemite"),
    "gneiss": ("pa", "gneiss migmatite charnockite enderbite"),
    "metabasite": ("pb", "amphibolite greenschist greenstone metabasite metabasalt eclogite"),
    "metasediment": ("older crust", "schist micaschist phyllite slate paragneiss metapelite"),
    "mudrock": ("older crust", "shale mudstone siltstone"),
    "sandstone": ("older crust", "sandstone quartzite"),
    "chert": ("older crust", "chert"),
    "carbonate": ("seawater", "limestone"),
}


def read_rocks(path):
    """GEOROC's whole rocks, with a GLiM class from silica, an age range and a locality."""
    rocks = pd.read_csv(path).dropna(subset=["lat", "lon"])
    setting = rocks["rock_type"].map({"VOLCANIC ROCK": "v", "PLUTONIC ROCK": "p"})
    silica = pd.cut(rocks["sio2_pct"], [35, 52, 63, 85], labels=["b", "i", "a"]).astype(object)
    youngest, oldest = np.sort(rocks[["age_min_ma", "age_max_ma"]].to_numpy(), axis=1).T
    cell = np.floor(rocks[["lat", "lon"]] / LOCALITY_DEGREES)
    return rocks.assign(
        glim=setting.astype(object) + silica,
        name=rocks["rock_name"].str.extract(r"([A-Z ]+)", expand=False).str.strip().str.lower(),
        rb_sr=rocks["rb_ppm"] / rocks["sr_ppm"],
        youngest=youngest,
        oldest=oldest,
        dated=(youngest >= 0) & (oldest <= AGE_OF_EARTH) & rocks["sr87_sr86"].between(0.7, 5),
        locality=cell.groupby(["lat", "lon"]).ngroup(),
    )


def parent_quartiles(rocks):
    """Take each rock's own ingrowth off its ratio, and solve for the Rb/Sr of its parent.

    Only rocks under 1 Ga count: in older ones the correction swamps what is left.
    """
    rocks = rocks[rocks["dated"] & (rocks["oldest"] < 1000)]
    age = (rocks["youngest"] + rocks["oldest"]) / 2
    initial = rocks["sr87_sr86"] - ingrowth(rocks["rb_sr"], age)
    return np.quantile((initial - CRUST_INITIAL_RATIO) / ingrowth(1, CRUST_AGE - age), QUARTERS)


def calibrate(rocks):
    """The parameter table that these rocks give."""
    classes = {glim: rocks[rocks["glim"] == glim] for glim in IGNEOUS}
    parents = {glim: parent_quartiles(members) for glim, members in classes.items()}
    # A sediment's source left the mantle at any time before, and was upper crust from then on.
    mantle = parents["vb"][1]
    parents["older crust"] = mantle + QUARTERS * (UPPER_CRUST_RB_SR - mantle)
    parents["seawater"] = np.full(3, np.nan)
    groups = {name: (glim, classes[glim]) for glim, name in IGNEOUS.items()} | {
        name: (parent, rocks[rocks["name"].isin(names.split())])
        for name, (parent, names) in NAMED.items()
    }
    rows = {
        name: (
            parent,
            members["rb_sr"].quantile(QUARTERS).to_numpy(),
            members["sr_ppm"].median(),
            f"{len(members)} GEOROC rocks",
        )
        for name, (parent, members) in groups.items()
    }
    upper_crust = UPPER_CRUST_RB_SR * np.array([0.5, 1, 2])
    rows["unconsolidated"] = ("older crust", upper_crust, 320, "upper crust with an assumed spread")
    rows["evaporite"] = (
        "seawater",
        rows["carbonate"][1],
        1000,
        "Rb/Sr of carbonate and assumed Sr",
    )
    table = pd.DataFrame(
        [
            (
                name,
                "seawater" if parent == "seawater" else "crust",
                *parents[parent],
                *own,
                round(strontium),
                f"{basis} (parent: {IGNEOUS.get(parent, parent)})",
            )
            for name, (parent, own, strontium, basis) in rows.items()
        ],
        columns=[
            *("rock", "origin", "parent_q1", "parent_median", "parent_q3"),
            *("rock_q1", "rock_median", "rock_q3", "sr_ppm", "basis"),
        ],
    )
    return table.round(4)


def predict(rocks, column, parameters):
    """Q1, median and Q3 from a lithology column and the age alone, as for a map unit."""
    predicted = pd.DataFrame(np.nan, index=rocks.index, columns=["q1", "median", "q3"])
    for text, members in rocks.groupby(column):
        if lithology := interpret([text]):
            ages = members[["youngest", "oldest"]].to_numpy()
            predicted.loc[members.index] = quartiles(lithology.shares, ages, parameters)
    return predicted


def held_out(rocks, column="glim"):
    """Each dated igneous rock, predicted by a calibration that saw nothing of its locality."""
    folds = np.random.default_rng(0).permutation(rocks["locality"].max() + 1) % FOLDS
    fold = folds[rocks["locality"]]
    scored = rocks["dated"] & rocks["glim"].notna()
    parts = []
    for number in range(FOLDS):
        test, train = rocks[scored & (fold == number)], rocks[scored & (fold != number)]
        predicted = predict(test, column, read_parameters(calibrate(rocks[fold != number])))
        baseline = test["glim"].map(train.groupby("glim")["sr87_sr86"].median())
        parts.append(test.join(predicted).assign(baseline=baseline))
    return pd.concat(parts).dropna(subset="median")
