"""`python -m pxdb` is `pxdb`."""

from pxdb.cli.main import main

main()
