"""What follows from the measurements: origins, verdicts, groups and journeys."""
