"""Standing rules through time: discovery, the lifecycle, and the registry of ids."""
