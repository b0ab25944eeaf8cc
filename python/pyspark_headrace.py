"""Spark looks for `DefaultSource` in modules with such a name, so that format("headrace") needs no set-up."""

from headrace.spark import HeadraceDataSource as DefaultSource

__all__ = ["DefaultSource"]
