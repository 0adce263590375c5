"""`python -m youla`."""

from youla.main import main

if __name__ == "__main__":
    main()
