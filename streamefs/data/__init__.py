"""Files and records to typed columns."""
