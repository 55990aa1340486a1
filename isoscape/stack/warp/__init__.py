"""From a source's pixels to the cells of any grid."""
