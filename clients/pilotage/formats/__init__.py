"""Workload files. Each format is a module with `parse(text)` and `lines(text)`."""

from pilotage.formats.errors import BadFile
from pilotage.formats.reading import WorkloadFile, read

__all__ = ["BadFile", "WorkloadFile", "read"]
