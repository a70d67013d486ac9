"""The plots. Each draws on the `Axes` that it is given, or on a new figure, and returns it."""
