"""The window with its incremental counts, the tracker, drift, and checkpoints."""
