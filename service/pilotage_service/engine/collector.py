"""Keeps the garbage collector from walking a million units, which would hold up everything."""

import gc

_SLICES_OF_A_SHORT_JOB = 4


class Shield:
    """For one job in slices. A cycle that is frozen is never freed, so a short job freezes nothing."""

    def __init__(self) -> None:
        self._slices = 0

    def after_slice(self) -> None:
        self._slices += 1
        if self._slices == _SLICES_OF_A_SHORT_JOB:
            gc.collect(0)  # the garbage of earlier requests
        elif self._slices > _SLICES_OF_A_SHORT_JOB:
            gc.freeze()
