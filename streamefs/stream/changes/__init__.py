"""What has just changed: the scan of segments against their own past, incidents, and drift in columns."""
