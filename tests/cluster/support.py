"""What the cluster's tests share."""

from support import rows

ROWS = 60_000
ENDLESS = "select /*+ parallel(3) */ count(*) from facts a, facts b, facts c where a.id + b.id + c.id < 0"


def used(connection):
    """The instances that gave servers to the last parallel statement."""
    return {number for (number,) in rows(connection, "select instance from v$pq_tqstat where process <> 'QC'")}
