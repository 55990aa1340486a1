"""Finding and checking the 87Sr/86Sr column of a user's table."""

import re

from isoscape.errors import IsoscapeError
from isoscape.tables import Table, heading_key

RATIO_SPELLINGS = (
    "sr87_sr86",
    "87Sr/86Sr",
    "X87Sr.86Sr",
    "Sr87/86",
    "87/86Sr",
    "87Sr/86",
    "87/86",
    "87Sr/86Sr ratio",
    "Sr ratio",
    "Sr isotope ratio",
    "strontium ratio",
    "strontium isotope ratio",
    "Sr iso",
)
# No rock on Earth is below 0.700, and above 1 a slip is likelier than an Archean mica.
PLAUSIBLE_RATIOS = (0.7, 1.0)
USUAL_RATIOS = (0.702, 0.8)

_LAST_RESORTS = ("ratio", "Sr", "strontium")
_NOT_THE_RATIO = re.compile(r"rb|(?<![a-z])(se|sd|sem|s\.[de]|std|stdev)(?![a-z])|err|unc|sigma|±")


def ratio_column(table: Table, name: str | None = None) -> str:
    """The heading of the ratio: the one that `name` gives, or else a usual spelling."""
    if name is not None:
        return table.column(name)
    headings = [heading for heading in table.frame if not _NOT_THE_RATIO.search(heading.lower())]
    candidates = Table(table.name, table.frame[headings])
    if found := candidates.find(RATIO_SPELLINGS):
        return found
    alike = [heading for heading in headings if re.search("87.*86", heading_key(heading))]
    if len(alike) == 1:
        return alike[0]
    if not alike and (found := candidates.find(_LAST_RESORTS)):
        return found
    raise IsoscapeError(
        f"{table.name}: cannot tell which column is 87Sr/86Sr among {table.headings}; "
        "head it 'sr87_sr86', or give its name."
    )
