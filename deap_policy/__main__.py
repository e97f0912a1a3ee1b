"""`python -m deap_policy`."""

from deap_policy.cli import main

if __name__ == "__main__":
    main()
