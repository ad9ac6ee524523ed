"""`python -m ageest_cli`, the form that torchrun takes."""

from ageest_cli.cli.app import main

if __name__ == "__main__":
    main()
