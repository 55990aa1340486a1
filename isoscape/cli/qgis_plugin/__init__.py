"""The Processing provider for QGIS. `provider/` runs in QGIS's own Python, and is only copied."""
