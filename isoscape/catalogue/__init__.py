"""Named sources of covariates, fetched into a cache when a recipe asks for them."""
