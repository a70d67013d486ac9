"""A folder in which files arrive."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from streamefs.data.files import ReadOptions
from streamefs.service import Batch, ConnectorError, Duration, Intake, LocalPath, Source
from streamefs_connectors.sources.lines import options_for
from streamefs_connectors.sources.memory import Id, id_columns
from streamefs_connectors.sources.whole import WholeFiles, with_new_path

_UNFINISHED = re.compile(r"^[._~]|(?:~|\.(?:tmp|temp|part|partial|filepart|crdownload|crc))$", re.IGNORECASE)


@dataclass(kw_only=True)
class FolderSource(Source):
    """Reads files in the order of their names, once they have stopped changing."""

    identity = ("path",)

    path: LocalPath
    id: Id = None
    pattern: Annotated[str, Field(pattern=r"^[^/]")] = "*"
    settle: Duration = timedelta(seconds=2)
    reading: ReadOptions = field(default_factory=ReadOptions)

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        return with_new_path(position)

    def for_replay(self) -> Source:
        return self

    def open(self, position: Any, intake: Intake) -> None:
        root = self.path.resolve()
        self._own = {path.relative_to(root) for path in intake.own if root in path.parents}
        options = options_for(self.reading, intake, id_columns(self.id))
        self._files = WholeFiles(
            self._list, options, self.id, self.settle.total_seconds(), intake.once, position
        )

    def poll(self, limit: int) -> Batch:
        return self._files.poll(limit)

    def position(self) -> Any:
        return self._files.position()

    def _list(self) -> dict[str, Path]:
        if not self.path.is_dir():
            raise ConnectorError(f"there is no folder {self.path}")
        found = {
            name.as_posix(): path
            for path in self.path.glob(self.pattern)
            if self._is_input(name := path.relative_to(self.path)) and path.is_file()
        }
        return {name: found[name] for name in sorted(found, key=_numbers_by_value)}

    def _is_input(self, name: Path) -> bool:
        return not any(map(_UNFINISHED.search, name.parts)) and not any(map(name.is_relative_to, self._own))


def _numbers_by_value(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
