"""Geological maps of a region, made from the catalogue's sources."""
