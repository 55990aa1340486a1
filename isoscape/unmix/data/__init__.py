"""Sources and targets, from the tables that laboratories and other tools write."""
