"""A database in place of a file. It is only read."""
