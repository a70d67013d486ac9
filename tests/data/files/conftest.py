import warnings

import pandas as pd
import pytest

from streamefs.data import files


@pytest.fixture
def write(tmp_path):
    """Save text or bytes as a file."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load(write):
    """Read text or bytes as a file. Notices stay in the frame."""

    def read(content, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", files.ReadWarning)
            return files.read(write(content), **options)

    return read


@pytest.fixture
def values():
    """A frame as lists, with None for missing."""
    return lambda frame: {name: [None if pd.isna(x) else x for x in frame[name].tolist()] for name in frame}


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few kilobytes take the paths of a large one."""
    monkeypatch.setattr("streamefs.data.files.inputs.BLOCK_BYTES", 997)
    monkeypatch.setattr("streamefs.data.files.delimited._BYTES_PER_COLUMN", 1)
    monkeypatch.setattr("streamefs.data.files.reader.HELD_BYTES", 3000)


@pytest.fixture(scope="session")
def sample(flights):
    """A year of flights in 338 records, with accents, a separator inside a value, and large numbers."""
    frame = flights.iloc[::997].reset_index(drop=True)
    cities = ["Zürich", "São Paulo", "New York, NY", 'The "Hub"']
    return frame.assign(
        city=[cities[k % 4] for k in frame.index], price=(frame.distance * 1.37 - 500).round(2)
    )
