"""What users hold: mine, compare, evaluate, rule sets, the monitor and the estimators."""
