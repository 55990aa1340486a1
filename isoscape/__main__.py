"""`python -m isoscape` is the `isoscape` command."""

from isoscape.cli import main

if __name__ == "__main__":
    main()
