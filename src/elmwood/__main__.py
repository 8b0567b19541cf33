"""Makes ``python -m elmwood`` the command."""

from elmwood.cli import main

if __name__ == "__main__":
    main()
