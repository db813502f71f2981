import sys

from dago_cli.action.main import main

sys.exit(main())
