"""What every build runs: folds, training, applicability and selection, behind `Model`."""
