"""The batches that a monitor has yet to take, in a form that a checkpoint can hold."""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import astuple

import pandas as pd
import pyarrow as pa

from streamefs.service.connector import Batch, Refused


def packed(batches: list[Batch]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, batch in enumerate(batches):
            records = batch.records
            if isinstance(records, pd.DataFrame):
                with suppress(pa.ArrowException):  # A column may mix numbers and text.
                    archive.writestr(f"{number}.parquet", records.to_parquet(index=False))
                    records = []
            if isinstance(records, pd.DataFrame):
                records = records.astype(object).where(records.notna(), None).to_dict("records")
            rest = {"records": records, "refused": [*map(astuple, batch.refused)]}
            archive.writestr(f"{number}.json", json.dumps(rest, default=str))
    return data.getvalue()


def unpacked(data: bytes) -> list[Batch]:
    batches = []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = dict.fromkeys(archive.namelist())
        for name in (name for name in names if name.endswith(".json")):
            rest, table = json.loads(archive.read(name)), name.replace(".json", ".parquet")
            records = pd.read_parquet(io.BytesIO(archive.read(table))) if table in names else rest["records"]
            batches.append(Batch(records, [Refused(*each) for each in rest["refused"]]))
    return batches
