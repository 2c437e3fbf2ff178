"""`python -m nearkin`."""

import sys

from nearkin.cli import run

if __name__ == "__main__":
    sys.exit(run())
