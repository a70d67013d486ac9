"""The default miner."""

from streamefs.miners.efs.labels import tuned_labels
from streamefs.miners.efs.miner import Efs

__all__ = ["Efs", "tuned_labels"]
