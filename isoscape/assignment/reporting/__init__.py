"""What `assign` and `local` write: findings, reports, methods and files for a GIS."""
