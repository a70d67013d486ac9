"""Some settings, checked one by one and against each other."""

from functools import cache, cached_property
from typing import Any, Self

from pydantic import ValidationError

from streamefs.data.durations import Span
from streamefs.data.spelling import find_name
from streamefs.errors import ErrorCause, InputError, suggestion
from streamefs.settings.fields import Fields
from streamefs.settings.types import About, Use

MAX_STEPS_PER_WINDOW = 10_000


class Settings(Fields):
    """Make one with `of`, which raises an `InputError` that names the setting at fault."""

    @classmethod
    @cache
    def about(cls, use: Use | None = None) -> dict[str, About]:
        """The settings of a use; or all."""
        every = {name: field.metadata[-1] for name, field in cls.model_fields.items()}
        return {name: about for name, about in every.items() if use in (None, *about.uses)}

    @classmethod
    def of(cls, use: Use, /, **given: Any) -> Self:
        """None stands for a setting's default."""
        for name in given:
            if name not in cls.about(use):
                hint = "It doesn't apply here." if name in cls.about() else suggestion(name, cls.about(use))
                raise InputError(f'Unknown setting "{name}". {hint}', name, ErrorCause.UNKNOWN_SETTING)
        try:
            settings = cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name, own = str(fault["loc"][0]), fault.get("ctx", {}).get("error")
            said = f"{name} is {given[name]!r:.200}, and must be {cls.allowed(name)}."
            raise InputError(str(own) if isinstance(own, InputError) else said, name) from None
        for name, is_wrong, message in settings._conflicts(use):
            if is_wrong:
                cause = (
                    ErrorCause.MISSING_SETTING
                    if name not in settings.model_fields_set
                    else ErrorCause.CONFLICT
                )
                raise InputError(message, name, cause)
        return settings

    @classmethod
    def allowed(cls, name: str) -> str:
        """The values that a setting takes, in words."""
        schema = cls.model_json_schema()["properties"][name]
        schema = schema.get("anyOf", [schema])[0]
        if "enum" in schema:
            return f"one of {', '.join(schema['enum'])}"
        if "minimum" in schema:
            return f"a whole number of at least {schema['minimum']}"
        if schema.get("items", {}).get("type") == "object":
            return "tables of names and values"
        if "array" in schema["type"]:
            return f"one value or a list{f' of at most {most}' if (most := schema.get('maxItems')) else ''}"
        return {"boolean": "true or false", "object": "a table of names and values"}.get(
            str(schema["type"]), "text"
        )

    def _conflicts(self, use: Use) -> list[tuple[str, object, str]]:
        """Each setting that may not fit the others: its name, whether it doesn't, and what to say then."""
        late = (
            "Late outcomes need both id, the column that ties an outcome to its record, and wait, "
            "how long one may take, such as 3d."
        )
        # fmt: off
        conflicts: list[tuple[str, object, str]] = [
            ("target", use not in ("monitor", "compare") and not self.target,
             'Name the number to explain with target (--target), such as "converted" or "mean(amount)". '
             "`streamefs inspect FILE` lists the columns."),
            ("target", use != "monitor" and self.target[1:],
             "Name one target here. Only a monitor takes several."),
            ("classes", self.classes and self.target[1:],
             "With several targets, write a class as a comparison, such as \"status == 'error'\"."),
            ("ahead", self.ahead and self.target[1:],
             "ahead looks for the failures of one target. Name only that."),
            ("algorithm", use in ("mine", "compare") and len(self.algorithm) > 1,
             "Name one algorithm here. `streamefs evaluate` compares several."),
            ("wait", self.id and not self.wait, late),
            ("id", not self.id and (self.wait or self.otherwise is not None), late),
            ("outcomes", not self.id and self.outcomes is not None,
             "outcomes needs id, the column that ties an outcome to its record, and wait."),
            ("ahead", self.wait and self.ahead,
             "Give wait or ahead, not both: each says where a record's target comes from."),
            ("time", self.has_stages and not self.time,
             "wait, history and ahead are durations, so name the time column with time."),
            ("warn", self.warn and not self.ahead,
             "warn alerts on the entities that meet a precursor rule, so it needs ahead."),
            ("window", use == "monitor" and not self.window,
             "A monitor needs a window (--window): a duration such as 24h, or a number of records."),
        ]
        if not self.window:
            return conflicts
        window, every, lateness = self.spans
        return [
            *conflicts,
            ("every", bool(window.unit) != bool(every.unit),
             f"window is {window} and every is {every}. Give both as durations, or both in records."),
            ("time", window.unit and not self.time,
             f"A window of {window} needs the time column. "
             "Name it with --time, or give the window in records."),
            ("every", every.size > window.size,
             f"every is {every}, longer than the window of {window}, so records would be skipped."),
            ("every", window.size > MAX_STEPS_PER_WINDOW * every.size,
             f"A window of {window} every {every} is over the limit of {MAX_STEPS_PER_WINDOW:,} steps."),
            ("lateness", lateness.is_months,
             f"lateness is {lateness}. Give it in days, as months differ in length."),
            ("lateness", lateness.size and not (lateness.unit and window.unit),
             f"lateness is {lateness}. It must be a duration, and needs a window that is one too."),
            ("classes" if self.classes else "every",
             not self.target and (self.classes or every.size == window.size),
             "Without a target, the latest step is compared with the rest of the window: there are no "
             "classes to choose, and the window must be longer than every."),
            ("pin", self.pin and not self.target, "A pinned rule needs a target to be tracked against."),
            *((name, getattr(self, name) and not self.time, f"{name} needs a time column.")
              for name in ("calendar", "timezone")),
            *((name, getattr(self, name) is not None and not window.unit,
               f"{name} needs a time column, and a window of time.")
              for name in ("origin", "periods", "holidays")),
            ("maintenance", self.maintenance and not window.unit, "maintenance needs a window of time."),
        ]
        # fmt: on

    def given(self, use: Use) -> dict[str, Any]:
        """Its values for a use, from which `of` makes it again."""
        return {name: getattr(self, name) for name in self.about(use)}

    def replace(self, **changes: Any) -> Self:
        """With some values that are known to be right."""
        return self.model_construct(**dict(self) | changes)

    @property
    def first_target(self) -> str:
        """Empty if there is none."""
        return self.target[0] if self.target else ""

    @property
    def spans(self) -> tuple[Span, Span, Span]:
        """The window, the step and the lateness."""
        window = Span.parse(self.window, "window")
        every = Span.parse(self.every, "every") if self.every else window.quarter()
        return window, every, Span.parse(self.lateness or 0, "lateness", zero=True)

    @property
    def has_stages(self) -> bool:
        """Whether records gain their history, or wait for their target."""
        return bool(self.history or self.wait or self.ahead)

    @cached_property
    def delay(self) -> int:
        """How long a record waits for its target, in microseconds."""
        return Span.parse(self.wait or self.ahead or 0, "wait", zero=True).size

    @cached_property
    def column_kinds(self) -> dict[str, str]:
        """The kinds that are given, "ignored" included. An id or an entity is read as it is written."""
        own = [name for name in (self.id, self.entity) if name]
        kinds = self.kinds | dict.fromkeys(self.ignore, "ignored")
        return {n: kind for n, kind in kinds.items() if not find_name(n, own)} | dict.fromkeys(
            own, "category"
        )

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The ignored columns that may turn out to group the records."""
        ignored = (name for name in self.ignore if self.column_kinds.get(name) == "ignored")
        return () if self.entity or not self.target else tuple(ignored)
