"""One module a command. Each imports heavy libraries inside its function, so that `--help` is instant."""
