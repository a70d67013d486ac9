"""Readable fuzzy rules from streams of records."""
