"""`python -m acme_ext`, the same as `acme-ext`."""

import sys

from acme_ext.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
