"""Lateral tuning, attribute selection and discretisation."""
