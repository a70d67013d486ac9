"""Puts the settings into a function's signature and docstring, so that `help` and notebooks show them."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from streamefs.settings.model import Settings
from streamefs.settings.types import Use

F = TypeVar("F", bound=Callable[..., Any])


def takes_settings(use: Use) -> Callable[[F], F]:
    """For a function or class that takes `**settings`. They replace that word in its docstring."""

    def described(function: F) -> F:
        signature, about = inspect.signature(function), Settings.about(use)
        *own, _ = signature.parameters.values()
        added = (
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=Settings.model_fields[name].default
            )
            for name in about
            if name not in {each.name for each in own}
        )
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        entries = (
            f"{name}\n{textwrap.indent(textwrap.fill(each.help, 96), ' ' * 4)}"
            for name, each in about.items()
        )
        function.__doc__ = (inspect.getdoc(function) or "").replace("**settings", "\n".join(entries))
        return function

    return described
