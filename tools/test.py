"""The same as `mmsod test`."""

import sys

from mmsod.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
