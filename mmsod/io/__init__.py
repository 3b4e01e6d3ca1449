"""One file's bytes: images, masks, videos, results and an export's spec."""
