"""`python -m altrans`."""

from altrans.cli import main

main()
