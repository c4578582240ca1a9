"""`python -m fencing`, the same as `fencing`."""

import sys

from fencing.cli.main import main

sys.exit(main())
