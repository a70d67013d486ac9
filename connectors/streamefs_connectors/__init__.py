"""Sources, sinks and Spark for StreamEFS."""
