"""From the scans that runs have recorded to the hit rate at any cache size."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Reversible, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_dejavu.engines.hive import daemon_work, tez
from airflow_dejavu.engines.hive.cache_policy import CacheSimulator
from airflow_dejavu.engines.hive.llap import Daemon
from airflow_dejavu.model import MB, Plan, Profile, Receipt

_SLICES = 10  # a scan goes through its columns side by side, stripe after stripe
_STRIPE_BYTES = 64 * MB  # ORC's default


class Extent(NamedTuple):
    """Hive does not log which files a scan read. Scans of as many files and rows of a table are taken to agree."""

    table: str
    files: int | None
    rows: int | None


@dataclass(frozen=True)
class CacheRead:
    """One vertex's scan through the cache."""

    statement: int
    extent: Extent
    columns: tuple[str, ...]
    profile: Profile

    @property
    def hit(self) -> int:
        return self.profile.cache_hit_bytes or 0

    @property
    def missed(self) -> int:
        return self.profile.cache_miss_bytes or 0

    @property
    def size(self) -> int:
        return self.hit + self.missed

    @property
    def stripes(self) -> int:
        return max(self.extent.files or 1, math.ceil(self.size / _STRIPE_BYTES))


class CacheSegment(NamedTuple):
    id: int
    weight: float  # about its bytes in storage
    room: float  # in the cache, where it is decompressed and rounded up


def extract_reads(plans: Mapping[int, Plan], receipt: Receipt) -> Iterator[CacheRead]:
    """Of one run, in the order of its statements."""
    daemon = Daemon.from_settings(receipt["daemon"]) if "daemon" in receipt else None
    for index, note in sorted((int(index), note) for index, note in receipt.get("statements", {}).items()):
        scans = {stage.name: stage.cached_columns for stage in plans.get(index, ()) if stage.cached_columns}
        for dag in note["dags"]:
            profiles = daemon_work.build_profiles(dag, daemon)
            for name in (name for name in scans if name in profiles):
                rows = tez.get_vertex_counter(name, "RECORDS_IN", dag["counters"])
                extent = Extent(scans[name][0].rpartition(".")[0], profiles[name].input_files, rows)
                if (read := CacheRead(index, extent, scans[name], profiles[name])).size:
                    yield read


class Trace:
    """Reads in their order, each as the pieces of columns that it used."""

    def __init__(self, reads: Sequence[CacheRead], recorded_size: float, settings: Mapping[str, str]) -> None:
        self.reads, self._settings = reads, settings
        self._weights = _estimate_column_weights(reads)
        self._ids = itertools.count()
        self._columns: dict[tuple[Extent, str], list[CacheSegment]] = {}
        self._used: dict[str, dict[CacheSegment, None]] = defaultdict(
            dict
        )  # by column, whatever the extent; latest last
        self._expansions: dict[str, float] = {}
        self.pieces: list[list[CacheSegment]] = []
        # What even a far smaller cache would have kept, and yet was missed, has been written anew.
        surely_kept = CacheSimulator(recorded_size / 2, settings)
        for read in reads:
            if not read.hit:
                self._evict_extent(read, surely_kept)
            self.pieces.append(self._get_pieces(read))
            for piece in self.pieces[-1]:
                surely_kept.access_buffer(piece.id, piece.room)

    def simulate_hit_rate(self, size: float, bypassing: frozenset[int] = frozenset()) -> float:
        """By bytes, from an empty cache. The reads at the positions `bypassing` go straight to storage."""
        cache, hit = CacheSimulator(size, self._settings), 0.0
        for position, (read, pieces) in enumerate(zip(self.reads, self.pieces, strict=True)):
            if size and position not in bypassing:
                in_order = _order_by_fetch(pieces, read.stripes, cache)
                hit_weight = sum(piece.weight for piece in in_order if cache.access_buffer(piece.id, piece.room))
                hit += read.size * hit_weight / sum(piece.weight for piece in pieces)
        return hit / sum(read.size for read in self.reads)

    def _evict_extent(self, read: CacheRead, surely_kept: CacheSimulator) -> None:
        known = (self._columns.get((read.extent, column)) for column in read.columns)
        if any(pieces and all(piece.id in surely_kept for piece in pieces) for pieces in known):
            self._columns = {key: pieces for key, pieces in self._columns.items() if key[0] != read.extent}

    def _get_pieces(self, read: CacheRead) -> list[CacheSegment]:
        if new := [column for column in read.columns if (read.extent, column) not in self._columns]:
            self._split_read(read, new)
        placed = []
        for column in read.columns:
            pieces, used = self._columns[read.extent, column], self._used[column]
            for position, piece in enumerate(pieces):
                used[piece] = used.pop(piece, None)
                placed.append((position / len(pieces), piece))
        return [piece for _, piece in sorted(placed)]

    def _split_read(self, read: CacheRead, new: Sequence[str]) -> None:
        """Hits on columns that are new to an extent are data that it shares with others, as when a table has grown."""
        weights = self._weights[read.extent]
        unexplained = read.hit - sum(weights[column] for column in read.columns if column not in new)
        share = min(1, unexplained / (sum(weights[column] for column in new if self._used[column]) or math.inf))
        shared = {column: list(_take_latest(self._used[column], share * weights[column])) for column in new}
        fresh = {column: max(0, weights[column] - sum(piece.weight for piece in shared[column])) for column in new}
        if taken := read.profile.cache_taken_bytes:
            expansion = taken / max(read.missed, sum(fresh.values()))
        else:
            expansion = self._expansions.get(read.extent.table, 1)
        if not read.hit:
            self._expansions[read.extent.table] = expansion
        for column in new:
            count = round(_SLICES * fresh[column] / weights[column])
            weight = fresh[column] / (count or 1)
            own = (CacheSegment(next(self._ids), weight, weight * expansion) for _ in range(count))
            self._columns[read.extent, column] = [*reversed(shared[column]), *own]


def _order_by_fetch(pieces: Sequence[CacheSegment], stripes: int, cache: CacheSimulator) -> Iterator[CacheSegment]:
    """A reader locks what is cached of a stripe before it loads the rest, which so cannot evict it."""
    count = math.ceil(len(pieces) / stripes)
    for start in range(0, len(pieces), count):
        yield from sorted(pieces[start : start + count], key=lambda piece: piece.id not in cache)


def _take_latest(used: Reversible[CacheSegment], weight: float) -> Iterator[CacheSegment]:
    """Of about this weight together."""
    for piece in reversed(used):
        if piece.weight > 2 * weight:
            return
        weight -= piece.weight
        yield piece


def _estimate_column_weights(reads: Sequence[CacheRead]) -> dict[Extent, dict[str, float]]:
    """Small scans tell the sizes of their columns, and what a larger one read beyond those is spread over the rest."""
    weights: dict[Extent, dict[str, float]] = defaultdict(dict)
    for read in sorted(reads, key=lambda read: read.size):
        known = weights[read.extent]
        if unknown := [column for column in read.columns if column not in known]:
            rest = read.size - sum(known.get(column, 0) for column in read.columns)
            known.update(dict.fromkeys(unknown, max(rest, read.size / 100) / len(unknown)))
    return weights
