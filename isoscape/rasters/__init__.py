"""Reading any raster or polygons that a user brings, from a file or from memory."""
