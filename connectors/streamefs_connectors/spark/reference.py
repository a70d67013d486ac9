"""A monitor's reference, which the driver reads and sends to the executors."""

import hashlib
import os
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from pyspark.sql import DataFrame

from streamefs import InputError, read


@dataclass(frozen=True, eq=False)
class SentReference:
    table: pd.DataFrame
    #: Tells a restarted query whether the table has changed.
    digest: str

    @classmethod
    def of(cls, given: Any) -> Self:
        if isinstance(given, pd.DataFrame):
            table = given
        elif isinstance(given, DataFrame) and not given.isStreaming:
            table = given.toArrow().to_pandas(date_as_object=False)
        elif isinstance(given, str | os.PathLike | list | tuple):
            table = read(given)
        else:
            raise InputError(
                "On Spark, give the reference as a file, or a pandas or Spark DataFrame that is no stream.",
                "reference",
            )
        rows = pd.util.hash_pandas_object(table.astype(str), index=False).sort_values().to_numpy()
        return cls(table, hashlib.sha256(repr([*table.columns]).encode() + rows.tobytes()).hexdigest())
