"""A monitor's stored state: its schema, its archive and parts, and the migrations from earlier formats."""

from streamefs.stream.checkpoint.archive import pack, parts_named, unpack
from streamefs.stream.checkpoint.parts import name_of
from streamefs.stream.checkpoint.saved import Saved

__all__ = ["Saved", "name_of", "pack", "parts_named", "unpack"]
