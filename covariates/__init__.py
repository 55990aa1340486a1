"""The catalogue: a TOML file per source, and the named recipes."""
