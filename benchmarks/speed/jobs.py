"""What is timed, and the targets.

A job's command and its Python code are templates, which each size fills with its numbers.
`<specimens 20>` is the file that `inputs.specimens` writes for 20, `<build: usual>` is what that
job wrote at that size, and `<data/...>` is in `../shared`. Of the Python code, only the last line
is timed, and it calls a name of `isoscape`.
"""

from typing import NamedTuple

SIZES = ("tiny", "usual", "tenfold")


class Job(NamedTuple):
    command: str | None
    python: str | None
    tiny: object = None
    usual: object = ()
    tenfold: object = None
    """A size is a number or a tuple of them, and None where the job does not have it."""
    cold: bool = False
    """Whether each run starts with no compiled code."""


def build(recipe: str, *sizes: object) -> Job:
    return Job(f"build {recipe} -o out", f"build({recipe}, 'out')", *sizes)


def local(folder: str, *sizes: object) -> Job:
    return Job(
        f"local {folder} <places {{}}> -o out", f"local({folder}, <places {{}}>, 'out')", *sizes
    )


def assign(folder: str, table: str, *sizes: object) -> Job:
    return Job(f"assign {folder} {table} -o out", f"assign({folder}, {table}, 'out')", *sizes)


def river(lines: str, water: str, *sizes: object) -> Job:
    return Job(f"river {lines} {water} -o out", f"river({lines}, {water}, 'out')", *sizes)


def unmix(verb: str, table: str, *sizes: object) -> Job:
    return Job(f"unmix {verb} {table} -o out", f"unmix.{verb}({table})", *sizes)


EUROPE = "<build: usual>"
METRES = (10_000, 1000, 316)
"""Western Europe has 2.35 million cells of 1 km, and ten times as many of 316 m."""
SEASONS = ((3, 5, 6), (4, 32, 24), (4, 32, 240))
"""Sources, tracers and targets."""
TUSK = tuple(f"<data/isoscapes/{it}>" for it in ("rf_AK.tif", "isotope_data.csv", "srsd.tif"))
FIT = """import pandas
table = pandas.read_csv(<layers {}>)
sites, place = (table.filter(like='layer'), table['ratio']), dict(table[['lon', 'lat']])
isoscape.Model(2).fit(*(it[:100] for it in sites), **{{key: it[:100] for key, it in place.items()}})
Model(500).fit(*sites, **place)"""

COMMANDS = {
    "demo": Job("demo -o out", "demo('out')"),
    "init": Job(
        "init <samples {}> -o out.toml", "init(<samples {}>, 'out.toml')", 30, 2500, 25_000
    ),
    "check": Job("check <europe {}>", "check(<europe {}>)", *METRES),
    "build": build("<europe {}>", *METRES),
    "stack": Job("stack <europe {}> -o out", "write_stack(<europe {}>, 'out')", 30_000, 3162, 1000),
    "evaluate": Job(
        "evaluate <survey {}> --repeats 1 -o out",
        "evaluate(<survey {}>, 'out', repeats=1)",
        40,
        100,
        1000,
    ),
    "plan": Job(
        "plan <build: {size}> --sites {} -o out",
        "plan(<build: {size}>, 'out', sites={})",
        5,
        30,
        300,
    ),
    "river": river("<lines {0}>", "<water {0} {1}>", (300, 20), (10_000, 100), (100_000, 100)),
    "local": local(EUROPE, 1, 100, 1000),
    "assign": assign(EUROPE, "<specimens {}>", 1, 10, 100),
    "assign-no-maps": Job(
        f"assign {EUROPE} <specimens {{}}> --maps 0 -o out",
        f"assign({EUROPE}, <specimens {{}}>, 'out', maps=0)",
        *(2, 20, 200),
    ),
    "tissues": Job("tissues", "tissues()"),
    "page": Job("page <build: {size}> -o out.html", "write_page(<build: {size}>)", (), (), ()),
    "qgis-plugin": Job("qgis-plugin -o out.zip", "write_qgis_plugin('out.zip')"),
    "sources": Job("sources", "sources()"),
    "fetch": Job("fetch western-europe", "fetch('western-europe')"),
    "unmix-demo": Job("unmix demo -o out", "unmix.demo('out')"),
    "unmix-fit": unmix("fit", "<seasons {} {} {}>", *SEASONS),
    "unmix-effect": Job(
        "unmix fit <seasons {} {} {}> --by Season -o out",
        "unmix.fit(<seasons {} {} {}>, by='Season')",
        *SEASONS,
    ),
    "unmix-compare": Job(
        "unmix compare <unmix-fit: {size}> <unmix-effect: {size}> -o out",
        "unmix.compare([<unmix-fit: {size}>, <unmix-effect: {size}>])",
        *((), (), ()),
    ),
    "unmix-select": unmix("select", "<soils {} {} {}>", (3, 5, 3), (3, 20, 10), (3, 20, 100)),
    "unmix-study": unmix("study", "<soils {} {} {}>", (3, 5, 2), (3, 8, 5), (3, 8, 50)),
}

OTHERS = {
    "first-demo": Job("demo -o out", None, cold=True),
    "init-around": Job("init --around -2.2,51.6 --km 300 -o out.toml", None),
    "region": build("<init-around: usual>"),
    "region-with-survey": build("<init: tiny>"),
    "world": build("<world {}>", None, 3162, 1000),
    "fine": build("<fine>"),
    "fit": Job(None, FIT, 150, 1500, 15_000),
    "geology": Job(None, "Stack.from_recipe(isoscape.read_recipe(<geology {}>))", 30, 316, 1000),
    "local-world": local("<world: tenfold>", None, 1),
    "assign-world": assign("<world: tenfold>", "<specimens {}>", None, 2),
    "assign-tusk": Job("assign {} {} --sd {} -o out", "assign({}, {}, 'out', sd={})", usual=TUSK),
    "river-samples": river("<lines 10000>", "<water 10000 {}>", None, 100, 1000),
    "river-grid": river("<data/rivers/rhine_d8.tif>", "<rhine_water {}>", None, 300),
    "assign-river": assign("<river: {size}>", "<fish {}>", 2, 20, 20),
    "unmix-sources": unmix("fit", "<soils {} 20 3>", None, 10),
    "unmix-tracers": unmix("fit", "<soils 4 {} 3>", None, 80),
}

JOBS = COMMANDS | OTHERS

# Beside 5840bdd, so many times `faster` in CPU time, `sooner` on the clock, or `smaller` on disk.
# The `growth` is the most CPU time beside the usual size's. Builds come first, as others read them.
TARGETS: dict[tuple[str, str], dict[str, float]] = {
    ("build", "usual"): {"faster": 1.5},
    ("local", "tiny"): {"faster": 2},
    ("plan", "tiny"): {"faster": 2},
    ("assign-no-maps", "usual"): {"faster": 4},
    ("assign-no-maps", "tenfold"): {"faster": 4},
    ("assign", "tenfold"): {"faster": 2, "smaller": 2},
    ("region", "usual"): {"faster": 2.5},
    ("region-with-survey", "usual"): {"faster": 2.5},
    ("world", "tenfold"): {"faster": 1.5},
    ("fine", "usual"): {"faster": 1.5},
    ("fit", "usual"): {},
    ("fit", "tenfold"): {"growth": 13},
    ("unmix-sources", "usual"): {"faster": 4},
    ("unmix-tracers", "usual"): {"faster": 4},
    ("unmix-effect", "usual"): {"faster": 4},
    ("first-demo", "usual"): {"sooner": 2},
}


def fill(template: str, job: Job, size: str) -> str:
    numbers = getattr(job, size)
    return template.format(*numbers if isinstance(numbers, tuple) else [numbers], size=size)
