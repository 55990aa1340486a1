"""Layers onto a grid: warp, rasterise, fill and neighbourhoods."""
