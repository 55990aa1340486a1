"""A map as one HTML file. Python computes its quantiles, and `browser/` looks them up."""
