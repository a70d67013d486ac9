"""What only the whole window can show. It is read for a search or an event, and whenever it is all new."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.data.counts import Count
from streamefs.data.spelling import fold
from streamefs.data.table import Categories, Numbers, Table, concatenate
from streamefs.data.target import Target
from streamefs.data.weights import weight_notices
from streamefs.features import Derived, column_of
from streamefs.fuzzy import Partition
from streamefs.metrics import metric_for
from streamefs.miners import ModelMiner
from streamefs.rules.profiles import Bars
from streamefs.stream.grouping import grouping_column, with_entities
from streamefs.stream.labels import Labelling
from streamefs.stream.plan import Plan
from streamefs.stream.step import searched
from streamefs.stream.window.kinds import GROUPS
from streamefs.stream.window.panes import row_hashes, searchable, times
from streamefs.stream.window.targets import aimed

# The names in the user's rules are matched against so many of the last rows, whose columns know all the
# window's categories.
_SPELLING_ROWS = 1000
_NO_RECORDS = concatenate([])


@dataclass
class Survey:
    """What the last reading showed, and how many records have come since."""

    size: Count = 0
    renewed: Count = 0
    #: The stored columns; those of them that no search can use; and the columns that a search sees.
    columns: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    #: By the place of a target, the hidden column that groups its outcomes.
    groupings: dict[str, str] = field(default_factory=dict)
    #: Whether each row is the total of one segment in one step.
    holds_totals: bool = False
    notices: list[str] = field(default_factory=list)
    #: By column, how it is drawn.
    bars: dict[str, Bars] = field(default_factory=dict)

    def is_due(self, arrived: Table) -> bool:
        new = {name: column for name, column in arrived.columns.items() if name not in self.columns}
        return self.renewed >= self.size or bool(
            new and searchable(replace(arrived, columns=new).compact()).columns
        )


@dataclass(frozen=True, eq=False)
class WindowReader:
    """One step's reading of a `stored` window, which renews the survey and the labels."""

    stored: Table
    targets: tuple[Target, ...]
    plan: Plan
    survey: Survey
    labels: Labelling

    @property
    def has_read(self) -> bool:
        return "features" in vars(self)

    def read(self) -> None:
        _ = self.features

    @cached_property
    def _whole(self) -> Table:
        return self.stored.compact().expanded()

    @cached_property
    def features(self) -> Table:
        survey, plan, whole, notices = self.survey, self.plan, self._whole, list[str]()
        sets = all(isinstance(miner, ModelMiner) for miner in plan.miners.values())
        features = searched(whole, tuple(plan.settings.kinds), notices, sets=sets)
        self.labels.fitted_to(features, plan.vocabulary)
        if self.stored.weight is None and self.targets and not metric_for(self.targets[0]).has_divisor:
            notices += weight_notices(features)
        used = {derived.source if (derived := Derived.parse(name)) else name for name in features.columns}
        survey.size, survey.renewed, survey.notices, survey.bars = whole.records, 0, notices, {}
        survey.columns, survey.features = [*searchable(whole).columns], [*features.columns]
        survey.identifiers = sorted({*survey.columns} - used - {*features.columns})
        is_total = any(metric.is_total and metric.has_response for metric in map(metric_for, self.targets))
        survey.holds_totals = is_total and _holds_totals(features)
        return features

    @property
    def partitions(self) -> dict[str, Partition]:
        """They fit the window only once it has been read."""
        return self.labels.partitions

    def window(self, place: int, classes: tuple[str, ...]) -> Table:
        """The records that have the target at a place, with their features and entities."""
        own = aimed(self._whole, place, self.targets[place])
        window, survey = replace(own, columns=self.features.columns).labelled(), self.survey
        survey.groupings.pop(str(place), None)
        if self.has_groups and (name := grouping_column(own.labelled(), window, classes, survey.notices)):
            survey.groupings[str(place)] = name
            return replace(window, entity=with_entities(own.labelled(), name).entity)
        return window

    @property
    def has_groups(self) -> bool:
        return any(name.startswith(GROUPS) for name in self.stored.columns)

    def part(self, stored: Table, place: int) -> Table:
        """Some stored records that have the target at a place, with their entities."""
        own = aimed(stored.expanded(), place, self.targets[place]) if self.targets else stored
        return with_entities(own, self.survey.groupings.get(str(place))).labelled()

    @cached_property
    def spelling(self) -> Table:
        """A few records with the columns that a search sees, and the categories of those that rules name."""
        stored, named = self.stored, self.plan.named_columns
        if not named:
            return _NO_RECORDS
        used = {
            n: c.compact()
            for n, c in stored.columns.items()
            if isinstance(c, Categories) and fold(n) in named
        }
        last = replace(stored, columns=stored.columns | used)[-_SPELLING_ROWS:]
        return replace(
            last, columns={n: c for n in self.survey.features if (c := column_of(last, n)) is not None}
        )

    def bars(self, name: str, named: set[str]) -> Bars | None:
        """How a column is drawn, with some categories that must be shown. None if no search sees it."""
        survey = self.survey
        old = survey.bars.get(name)
        if name in survey.features and (old is None or (not old.edges and not named <= {*old.categories})):
            column = self.features.columns.get(name)
            if isinstance(column, Categories):
                shown = Bars.of_categories(column, named).categories
                survey.bars[name] = Bars(categories=(*shown, *sorted(named - {*shown})))
            elif isinstance(column, Numbers):
                survey.bars[name] = Bars.of_numbers(column, self.partitions[name])
        return survey.bars.get(name)


def _holds_totals(table: Table) -> bool:
    """Whether each time has one row for each combination of categories, and about the same combinations."""
    categories = {name: column for name, column in table.columns.items() if isinstance(column, Categories)}
    segments, moments = row_hashes(Table({**categories}, table.target)), np.unique(times(table))
    if len(np.unique(segments)) * len(moments) > 2 * len(table):
        return False
    return len(np.unique(segments + times(table).astype(np.uint64))) == len(table)
