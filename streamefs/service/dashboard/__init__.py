"""The dashboard that `streamefs serve` runs. It needs the extra `dashboard`."""

from streamefs.service.dashboard.server import Dashboard

__all__ = ["Dashboard"]
