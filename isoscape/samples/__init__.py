"""From a table of measured samples to sites, with an account of every row."""

from isoscape.samples.columns import ID_SPELLINGS
from isoscape.samples.reading import read_samples
from isoscape.samples.rows import Samples
from isoscape.samples.sites import Places, read_sites

__all__ = ["ID_SPELLINGS", "Places", "Samples", "read_samples", "read_sites"]
