"""The figures of `assign` and `local`, and their captions."""
