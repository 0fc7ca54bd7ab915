"""Aggregate functions: the few that the operators implement, and those that are written in terms of them."""

from pxdb.functions.registry import ANY, Argument, aggregate, aggregate_macro
from pxdb.types.datatypes import BINARY_DOUBLE, NUMBER, DataType


@aggregate("COUNT", takes=(ANY,), optional=1, examples={"COUNT(*)": 1, "COUNT(NULL)": 0})
def count(*_: Argument) -> DataType:
    """The number of rows, or of values that are not NULL."""
    return NUMBER


@aggregate("SUM", takes=(BINARY_DOUBLE,))
@aggregate("SUM", takes=(NUMBER,), examples={"SUM(2)": 2})
def sum_(values: Argument) -> DataType:
    """The sum."""
    return DataType(values.type.kind)


@aggregate("MIN, MAX, ANY_VALUE", takes=(ANY,), examples={"MIN('a')": "a"})
def extreme(values: Argument) -> DataType:
    """The least, the greatest, or any one of the values."""
    return values.type


@aggregate_macro("AVG", takes=(BINARY_DOUBLE,))
@aggregate_macro("AVG", takes=(NUMBER,), examples={"AVG(2)": 2})
def average(_: Argument) -> str:
    """The mean."""
    return "SUM(:1) / NULLIF(COUNT(:1), 0)"


def _spread(x: str, y: str) -> str:
    """n squared times the population covariance: with no division, it is exact for NUMBER."""
    return f"(COUNT({x}) * SUM({x} * {y}) - SUM({x}) * SUM({y}))"


def _moment(x: str, y: str, lost: int) -> str:
    return f"{_spread(x, y)} / NULLIF(COUNT({x}) * (COUNT({x}) - {lost}), 0)"


# Each of two arguments, but NULL where the other is.
_Y, _X = "NVL2(:2, :1, NULL)", "NVL2(:1, :2, NULL)"
_SLOPE = f"{_spread(_X, _Y)} / NULLIF({_spread(_X, _X)}, 0)"
# ABS changes nothing, but tells the optimizer that SQRT cannot fail.
_STATISTICS = {
    "VAR_POP": (f"GREATEST({_moment(':1', ':1', 0)}, 0)", "The population variance."),
    "VAR_SAMP": (f"GREATEST({_moment(':1', ':1', 1)}, 0)", "The sample variance; NULL for one value."),
    "VARIANCE": ("CASE WHEN COUNT(:1) = 1 THEN 0 ELSE VAR_SAMP(:1) END", "The sample variance; 0 for one value."),
    "STDDEV_POP": ("SQRT(ABS(VAR_POP(:1)))", "The square root of VAR_POP."),
    "STDDEV_SAMP": ("SQRT(ABS(VAR_SAMP(:1)))", "The square root of VAR_SAMP."),
    "STDDEV": ("SQRT(ABS(VARIANCE(:1)))", "The square root of VARIANCE."),
    "COVAR_POP": (_moment(_X, _Y, 0), "The population covariance of the pairs that have no NULL."),
    "COVAR_SAMP": (_moment(_X, _Y, 1), "The sample covariance of the pairs that have no NULL."),
    "CORR": (
        f"{_spread(_X, _Y)} / NULLIF(SQRT(ABS(GREATEST({_spread(_X, _X)} * {_spread(_Y, _Y)}, 0))), 0)",
        "Pearson's correlation coefficient.",
    ),
    "REGR_SLOPE": (_SLOPE, "The slope of the least-squares line of the first argument (y) on the second (x)."),
    "REGR_INTERCEPT": (f"AVG({_Y}) - {_SLOPE} * AVG({_X})", "The intercept of that line."),
    "REGR_R2": (
        f"CASE WHEN {_spread(_X, _X)} = 0 THEN NULL WHEN {_spread(_Y, _Y)} = 0 THEN 1 "
        f"ELSE {_spread(_X, _Y)} * {_spread(_X, _Y)} / ({_spread(_X, _X)} * {_spread(_Y, _Y)}) END",
        "The coefficient of determination of that line.",
    ),
    "REGR_COUNT": (f"COUNT({_X})", "The number of pairs that have no NULL."),
    "REGR_AVGX": (f"AVG({_X})", "The mean of x over those pairs."),
    "REGR_AVGY": (f"AVG({_Y})", "The mean of y over those pairs."),
    "REGR_SXX": (f"{_spread(_X, _X)} / COUNT({_X})", "The sum of the squared deviations of x."),
    "REGR_SYY": (f"{_spread(_Y, _Y)} / COUNT({_X})", "The sum of the squared deviations of y."),
    "REGR_SXY": (f"{_spread(_X, _Y)} / COUNT({_X})", "The sum of the products of the deviations."),
}


def _declare_statistic(name: str, sql: str, doc: str) -> None:
    def expansion(*_: Argument) -> str:
        return sql

    expansion.__doc__ = doc
    for type in (NUMBER, BINARY_DOUBLE):
        aggregate_macro(name, takes=(type,) * (2 if ":2" in sql else 1))(expansion)


for _name, (_sql, _doc) in _STATISTICS.items():
    _declare_statistic(_name, _sql, _doc)
