"""Who is local: ranges from a map and a baseline, individuals, their stays and the verdicts."""
