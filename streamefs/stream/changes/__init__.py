"""What has just changed: a cube of sums against its forecasts, and the incidents that it shows."""
