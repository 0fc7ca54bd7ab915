"""The SQLAlchemy dialects: `pxdb:///path` is embedded, and `pxdb+oracledb://` is for `pxdb serve`."""
