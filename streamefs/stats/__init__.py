"""Tests, forecasts and error budgets. Nothing here knows of rules or streams."""
