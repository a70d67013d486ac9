"""StreamEFS on Apache Spark: a monitor for each key of a stream, and rules from a table of any size."""

from streamefs_connectors.spark.mining import mine
from streamefs_connectors.spark.monitoring import monitor, replay
from streamefs_connectors.spark.results import events

__all__ = ["events", "mine", "monitor", "replay"]
