"""`python -m polars_regerr`."""

import sys

from polars_regerr.cli import main

sys.exit(main())
