"""A rule that was counted only on the records that meet a `where`."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from streamefs.arrays import Flags, Floats
from streamefs.data.frames import as_frame
from streamefs.rules.queries import where_query
from streamefs.rules.rule import Rule
from streamefs.rules.where import Where


@dataclass(frozen=True, repr=False, eq=False)
class RestrictedRule(Rule):
    """Its `mask`, `query` and `sql` select the records that meet both its conditions and the `where`."""

    where: Where = field(kw_only=True)

    @classmethod
    def within(cls, rule: Rule, where: Where) -> Self:
        own: dict[str, Any] = {each.name: getattr(rule, each.name) for each in fields(rule)}
        own["where"] = where
        return cls(**own)

    @property
    def query(self) -> str | None:
        return (own := super().query) and f"{where_query(self.where.tests)} and {own}"

    def to_sql(self, dialect: str | None) -> str | None:
        from streamefs.rules.sql import to_sql

        return None if self.reads_history else to_sql(self.conditions, dialect, self.where)

    def mask(self, frame: Any) -> Flags:
        frame = as_frame(frame)
        return super().mask(frame) & self._kept(frame)

    def membership(self, frame: Any) -> Floats:
        frame = as_frame(frame)
        return super().membership(frame) * self._kept(frame)

    def _kept(self, frame: Any) -> Flags:
        return Where.parse(self.where.text, list(frame.columns)).mask(frame)


def restricted(rule: Rule, where: Where | None) -> Rule:
    return RestrictedRule.within(rule, where) if where else rule
