"""The default miner."""

from streamefs.miners.efs.miner import Efs

__all__ = ["Efs"]
