"""A monitor's stored state: the archive, and the migrations from earlier formats."""

from streamefs.stream.checkpoint.archive import Saved, pack, revive, saved_stream, unpack

__all__ = ["Saved", "pack", "revive", "saved_stream", "unpack"]
