"""Where a specimen may come from: the maps, prior and mask, as cells."""
