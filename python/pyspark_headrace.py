"""Spark looks for `DefaultSource` in modules with such a name, so that format("headrace") needs no set-up."""

from typing import NoReturn

from pyspark.sql.datasource import DataSource


class _Unavailable(DataSource):  # type: ignore[misc]
    """An ImportError here would keep Spark from finding any other package's data source."""

    @classmethod
    def name(cls) -> str:
        return "headrace"

    def writer(self, schema: object, overwrite: bool) -> NoReturn:
        raise ImportError("headrace needs PySpark 4.1 or later, and pyarrow; see `import headrace.spark`")

    streamWriter = writer


DefaultSource: type
try:
    from headrace.spark import HeadraceDataSource

    DefaultSource = HeadraceDataSource
except ImportError:
    DefaultSource = _Unavailable
