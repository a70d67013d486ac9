"""The published evolutionary and fuzzy algorithms."""

from streamefs.miners.protocol import Miner

MINERS: dict[str, type[Miner]] = {}
