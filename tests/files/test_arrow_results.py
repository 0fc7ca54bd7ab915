from decimal import Decimal

import polars as pl
import pyarrow as pa

GROUPS = "select level g from dual connect by level <= 3"


def test_quotients_of_differing_size_reach_polars(con):
    frame = pl.DataFrame(con.cursor().execute(f"select 2 * power(1000, g - 1) / 3 q from ({GROUPS}) order by g"))
    assert frame["Q"].to_list() == [Decimal(f"{whole}.{'6' * 30}7") for whole in ("0", "666", "666666")]


def test_a_column_that_rounding_would_harm_stays_exact(con):
    table = pa.table(con.cursor().execute("select 1e30 n from dual union all select 1e-20 from dual"))
    assert table["N"].to_pylist() == [Decimal("1e30"), Decimal("1e-20")]
