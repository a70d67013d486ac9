"""The parts of `speed.py`, each with a `main` that prints its figures."""
