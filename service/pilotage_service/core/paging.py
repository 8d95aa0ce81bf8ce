"""Pages of ranks, or of unit numbers."""

from itertools import islice

from pilotage.protocol.idset import IdSet


def page_of(ids: IdSet, after: int | None, limit: int) -> tuple[IdSet, int | None]:
    """With the `after` of the next page, if there is one."""
    page = IdSet(islice(ids.iter_equal_or_larger(0 if after is None else after + 1), limit))
    return page, page.max() if page and page.max() < ids.max() else None
