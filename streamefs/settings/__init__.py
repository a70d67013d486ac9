"""Every setting, declared once. The API, the command line, the TOML and the dashboard all read them here."""

from streamefs.settings.model import Settings
from streamefs.settings.types import About, Use, names_of

__all__ = ["About", "Settings", "Use", "names_of"]
