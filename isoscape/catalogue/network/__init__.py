"""Getting files from servers into the cache."""
