"""`python -m cinnlite`."""

import sys

from cinnlite.commands import main

if __name__ == "__main__":
    sys.exit(main())
