"""The same as `mmsod train`."""

import sys

from mmsod.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
