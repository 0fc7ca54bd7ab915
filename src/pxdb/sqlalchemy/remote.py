"""The dialect for `pxdb+oracledb://`: the stock one, except that pandas can write floats through it."""

from sqlalchemy.dialects.oracle.oracledb import OracleDialect_oracledb

from pxdb.sqlalchemy.dialect import TypeCompiler


class RemoteDialect(OracleDialect_oracledb):
    supports_statement_cache = True
    type_compiler_cls = TypeCompiler
