"""From a map to a matte, and to the colors under it. Nothing here imports torch."""
