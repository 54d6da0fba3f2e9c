"""A model of how an LLAP daemon's cache evicts."""

import heapq
import math
from collections.abc import Mapping

from airflow_dejavu.engines.hive import llap

_BUFFER_BYTES = 256 * 1024  # the daemon's clock ticks once for each buffer that is used


class CacheSimulator:
    """Under LRFU, each use adds 1 to a buffer's priority, which halves every 1 / lambda ticks. The lowest goes.

    With Hive 4's lambda of 0.1 that is as good as LRU. The other policy is first in, first out.
    """

    def __init__(self, size: float, settings: Mapping[str, str]) -> None:
        self._free = size
        self._decay = float(settings[llap.LRFU_LAMBDA]) if settings[llap.USES_LRFU] == "true" else None
        self._clock = 0.0
        # A priority's logarithm plus the decay so far, which keeps its order as time passes.
        self._ranks: dict[int, float] = {}
        self._queue: list[tuple[float, float, int, float]] = []  # it also holds ranks that are out of date

    def __contains__(self, piece: int) -> bool:
        return piece in self._ranks

    def access_buffer(self, piece: int, room: float) -> bool:
        """Whether it was a hit."""
        self._clock += room / _BUFFER_BYTES
        before = self._ranks.get(piece)
        if before is None:
            self._free -= room
        if self._decay is not None:
            now = self._decay * self._clock
            self._rank(piece, room, now if before is None else now + math.log2(1 + 2 ** (before - now)))
        elif before is None:
            self._rank(piece, room, self._clock)
        while self._free < 0 and self._queue:
            rank, _, victim, freed = heapq.heappop(self._queue)
            if self._ranks.get(victim) == rank:
                del self._ranks[victim]
                self._free += freed
        return before is not None

    def _rank(self, piece: int, room: float, rank: float) -> None:
        self._ranks[piece] = rank
        heapq.heappush(self._queue, (rank, self._clock, piece, room))
