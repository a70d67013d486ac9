"""Why a metric differs between two sides, before and after: for `explain` and for reports."""
