"""The exact, tree-based and covering algorithms."""

from streamefs.miners.classical.beam import Beam
from streamefs.miners.classical.borders import Deeps, JepProducer, MbdLlborder
from streamefs.miners.classical.covering import AprioriSd, Covering, Resampling
from streamefs.miners.classical.emerging import Bcep, Dgcp, Emerging, Iepminer, SjepC, TbjepC, TopkJep
from streamefs.miners.classical.exhaustive import Exhaustive
from streamefs.miners.classical.jumping_border import JumpingBorder
from streamefs.miners.classical.sampling import Sampling
from streamefs.miners.classical.trees import Cepmine, EpRf, Fepm, Lcmine
from streamefs.miners.protocol import Miner

__all__ = ["MINERS", "JumpingBorder"]

MINERS: dict[str, type[Miner]] = {
    "exhaustive": Exhaustive,
    "beam": Beam,
    "covering": Covering,
    "resampling": Resampling,
    "apriori-sd": AprioriSd,
    "sampling": Sampling,
    "emerging": Emerging,
    "mbd-llborder": MbdLlborder,
    "jep-producer": JepProducer,
    "deeps": Deeps,
    "tbjep-c": TbjepC,
    "bcep": Bcep,
    "iepminer": Iepminer,
    "sjep-c": SjepC,
    "topk-jep": TopkJep,
    "dgcp": Dgcp,
    "lcmine": Lcmine,
    "cepmine": Cepmine,
    "ep-rf": EpRf,
    "fepm": Fepm,
}
