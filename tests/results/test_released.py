"""Databases that earlier releases wrote, in tests/released, must open whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[1] / "released"


def measurements(database):
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT run, commit_id, device, cell, status, metric, unit, value FROM measurements"
        return sorted(connection.execute(query))


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASED.iterdir()))
def test_a_released_database_keeps_every_measurement(assay, release, tmp_path):
    database = shutil.copy(RELEASED / release / "results.sqlite", tmp_path / "assay.db")
    before = measurements(database)
    shown = assay("results", cwd=tmp_path).stdout
    assert before
    assert all(cell in shown for _, _, _, cell, *_ in before)
    assert measurements(database) == before
