import sys

from epcc.cli.main import main

sys.exit(main())
