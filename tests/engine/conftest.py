"""Fixtures for watching one session from another."""

import numpy as np
import pyarrow as pa
import pytest
from engine.watching import ROWS
from support import rows


@pytest.fixture
def loaded(con):
    """A session with the table T(ID, DIM)."""
    ids = np.arange(ROWS)
    con.load("t", pa.table({"id": ids, "dim": ids % 100}))
    yield con
    if con.is_healthy():
        assert rows(con, "select server_name from v$px_process where status = 'IN USE'") == []
