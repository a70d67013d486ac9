"""The published evolutionary and fuzzy algorithms."""

from streamefs.miners.evolutionary.arac import Arac
from streamefs.miners.evolutionary.evaep import Evaep
from streamefs.miners.evolutionary.fepds import Fepds
from streamefs.miners.evolutionary.fugepsd import Fugepsd
from streamefs.miners.evolutionary.fuzzy_car import FuzzyCar
from streamefs.miners.evolutionary.mesdif import Mesdif
from streamefs.miners.evolutionary.nmeef_sd import NmeefSd
from streamefs.miners.evolutionary.nuggets import Nuggets
from streamefs.miners.evolutionary.sdiga import Sdiga
from streamefs.miners.protocol import Miner

MINERS: dict[str, type[Miner]] = {
    "sdiga": Sdiga,
    "mesdif": Mesdif,
    "nmeef-sd": NmeefSd,
    "fugepsd": Fugepsd,
    "evaep": Evaep,
    "fepds": Fepds,
    "nuggets": Nuggets,
    "arac": Arac,
    "fuzzy-car": FuzzyCar,
}
