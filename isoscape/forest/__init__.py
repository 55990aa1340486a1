"""The quantile regression forest: fitted by quantile-forest, predicted by our own kernel."""
