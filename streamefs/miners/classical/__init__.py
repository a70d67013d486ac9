"""The exact, tree-based and covering algorithms."""

from streamefs.miners.protocol import Miner

MINERS: dict[str, type[Miner]] = {}
