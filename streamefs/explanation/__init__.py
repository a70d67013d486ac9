"""Why a metric differs between two sides, before and after: for `explain`, for alerts and for reports."""
