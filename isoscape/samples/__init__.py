"""From a table of measured samples to sites, with an account of every row."""

from isoscape.samples.reading import ID_SPELLINGS, read_samples
from isoscape.samples.rows import Samples

__all__ = ["ID_SPELLINGS", "Samples", "read_samples"]
