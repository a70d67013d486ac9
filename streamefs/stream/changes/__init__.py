"""What has just changed: a cube of sums against its forecasts, incidents, and drift in columns."""
