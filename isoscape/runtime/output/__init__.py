"""The output folder of every job: held by one job, and always with one whole set of results."""
