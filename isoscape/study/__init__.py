"""`evaluate`: the study of Bataille et al. (2018), on any recipe."""
