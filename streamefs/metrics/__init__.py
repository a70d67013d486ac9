"""One file a metric: its sums, family, value and wording."""
