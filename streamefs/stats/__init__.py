"""Sums, families, tests, error budgets and cycles. Nothing here knows of rules or streams."""
