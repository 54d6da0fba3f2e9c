"""How to divide an LLAP daemon's memory between cache and executors, and which scans to keep out of the cache."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.engines.hive import daemon_work, llap
from airflow_dejavu.engines.hive.cache_reads import CacheRead, Trace, extract_reads
from airflow_dejavu.engines.hive.llap import Daemon
from airflow_dejavu.model import MB
from airflow_dejavu.store.workload import ProfiledTask

_LEAST_READS = 5
_MOST_READS = 1000
_TOLERANCE = 0.1  # of the hit rate that is predicted for the present size
_SIZES = (0, 0.25, 0.5, 2, 4)  # times the present
_LEAST_CACHE_MB = 65  # a daemon refuses to start with less
_WORTHWHILE = 0.05  # of cost, or of the hit rate
_SLOWDOWN_LIMIT = 1.05
_LARGE = 0.1  # of the cache
_UNSEEN = "Queries that no tuned task runs are not seen, and may need the cache."


@dataclass(frozen=True)
class _DaemonUsage:
    """What recent runs asked of the daemons."""

    daemon: Daemon
    daemons: int
    trace: Trace
    tasks: Sequence[ProfiledTask]  # one for each read
    task_seconds: float
    scale: float  # all the workload's runs, for each of these
    present_rate: float  # as predicted, so that the model's own error cancels out

    def predict_hit_rate(self, cache_mb: int, bypassing: frozenset[int] = frozenset()) -> float:
        return self.trace.simulate_hit_rate(cache_mb * MB * self.daemons, bypassing)

    def predict_seconds(self, hit_rate: float) -> float:
        more_missed = (self.present_rate - hit_rate) * sum(read.size for read in self.trace.reads)
        return max(
            self.task_seconds / 2, self.task_seconds + more_missed * _estimate_seconds_per_miss(self.trace.reads)
        )

    def predict_saving(self, daemon: Daemon, hit_rate: float) -> Saving:
        seconds = self.predict_seconds(hit_rate)
        gb_s = self.task_seconds * self.daemon.slot_gb - seconds * daemon.slot_gb
        slots = self.daemon.executors * self.daemons
        return Saving(gb_s * self.scale, (self.task_seconds - seconds) / slots * self.scale)


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if not (llap.has_daemons(workload.cluster) and Daemon.from_settings(workload.cluster.shape).cache_mb):
        return
    use = _measure_recent_usage(workload)
    if isinstance(use, TooLittleData):
        yield use
        return
    yield from _check_memory_division(use)
    yield from _find_one_off_scans(use)


def _measure_recent_usage(workload: Workload) -> _DaemonUsage | TooLittleData:
    runs, count, seconds = [], 0, 0.0
    for run in reversed(workload.sequence()):
        runs.append([(run.task, read) for read in extract_reads(run.task.plans, run.receipt)])
        dags = (dag for note in run.receipt.get("statements", {}).values() for dag in note["dags"])
        seconds += sum(daemon_work.compute_daemon_seconds(dag) or 0 for dag in dags)
        if (count := count + len(runs[-1])) >= _MOST_READS:
            break
    if count < _LEAST_READS:
        return TooLittleData(f"{count} scans through LLAP's cache are recorded, and {_LEAST_READS} are needed")
    tasks, reads = zip(*(pair for run in reversed(runs) for pair in run), strict=True)
    size = max(read.profile.cache_size_bytes or 0 for read in reads)
    if not (size and seconds):
        return TooLittleData("Hive's log does not tell how many LLAP daemons there are, or how long tasks ran in them")
    if not _estimate_seconds_per_miss(reads):
        return TooLittleData("no recorded scan has missed LLAP's cache, so the speed of storage is not known")
    trace = Trace(reads, size, workload.cluster.shape)
    predicted, measured = trace.simulate_hit_rate(size), _compute_measured_rate(reads)
    if abs(predicted - measured) > _TOLERANCE:
        return TooLittleData(
            f"the recorded scans explain a hit rate of {predicted:.0%} in LLAP's cache, but it was {measured:.0%}; "
            "other queries use it too, or more nights are needed"
        )
    daemon = Daemon.from_settings(workload.cluster.shape)
    scale = max(1, sum(task.runs for task in workload.tasks) / len(runs))
    return _DaemonUsage(daemon, size // (daemon.cache_mb * MB), trace, tasks, seconds, scale, predicted)


def _check_memory_division(use: _DaemonUsage) -> Iterator[Finding]:
    rates = {option: use.predict_hit_rate(option.cache_mb) for option in _generate_options(use.daemon)}
    timely = (option for option in rates if use.predict_seconds(rates[option]) <= _SLOWDOWN_LIMIT * use.task_seconds)
    best = max(timely, key=lambda option: use.predict_saving(option, rates[option]).gb_s, default=None)
    if best is None:
        return
    saving = use.predict_saving(best, rates[best])
    if saving.gb_s < _WORTHWHILE * use.task_seconds * use.daemon.slot_gb * use.scale:
        return
    curve = sorted([(use.daemon.cache_mb, use.present_rate), *((rate.cache_mb, rates[rate]) for rate in rates)])
    evidence = [
        f"The last {len(use.tasks)} scans found {_compute_measured_rate(use.trace.reads):.0%}"
        " of their bytes in the cache.",
        "Predicted, by each daemon's cache: " + ", ".join(f"{rate:.0%} at {mb} MB" for mb, rate in curve if mb) + ".",
        f"Each GB that is missed adds {_estimate_seconds_per_miss(use.trace.reads) * 1024 * MB:.1f} s of task time, "
        f"so tasks would take {use.predict_seconds(rates[best]) / use.task_seconds:.2f} times as long.",
        _UNSEEN,
    ]
    if best.cache_mb > use.daemon.cache_mb:
        title = "LLAP's cache is too small for what is read again"
    else:
        title = (
            "LLAP's cache is larger than it needs to be" if best.cache_mb else "LLAP's cache is not worth its memory"
        )
    action = "Set these for the daemons and for HiveServer2, and restart them."
    if best.executors > use.daemon.executors:
        action += " Each executor needs a core; without more cores, change only the cache and shrink the daemons."
    yield Finding(title, evidence, action, saving, _render_daemon_settings(best, use.daemon))


def _generate_options(present: Daemon) -> Iterator[Daemon]:
    """Each has as many executors of the present size as fit beside its cache."""
    for factor in _SIZES:
        cache_mb = int(present.cache_mb * factor)
        executors = present.executors + (present.cache_mb - cache_mb) // present.executor_mb
        if executors > 0 and not 0 < cache_mb < _LEAST_CACHE_MB:
            yield replace(present, executors=executors, cache_mb=cache_mb)


def _render_daemon_settings(daemon: Daemon, present: Daemon) -> dict[str, str]:
    # Not hive.llap.io.memory.mode=none, under which a scan of ORC hangs on Hive 4.0.1.
    settings = {llap.CACHE_SIZE: f"{daemon.cache_mb}Mb"} if daemon.cache_mb else {llap.IO_ENABLED: "false"}
    if daemon.executors != present.executors:
        settings[llap.EXECUTORS] = str(daemon.executors)
        settings[llap.EXECUTORS_MB] = str(daemon.executors * daemon.executor_mb)
    if daemon.overhead_mb and daemon.total_mb != present.total_mb:
        settings[llap.CONTAINER_MB] = str(daemon.total_mb)
    return settings


def _find_one_off_scans(use: _DaemonUsage) -> Iterator[Finding]:
    """Large ones whose data nobody else reads. They may fit in the cache, so their own profiles do not tell."""
    readers = Counter(piece.id for pieces in use.trace.pieces for piece in pieces)
    statements = [(task, read.statement) for task, read in zip(use.tasks, use.trace.reads, strict=True)]
    alone, shared = Counter[tuple[ProfiledTask, int]](), Counter[tuple[ProfiledTask, int]]()
    for statement, pieces in zip(statements, use.trace.pieces, strict=True):
        for piece in pieces:
            (alone if readers[piece.id] == 1 else shared)[statement] += round(piece.room)
    large, runs = _LARGE * use.daemon.cache_mb * MB * use.daemons, Counter(statements)
    culprits = [
        statement
        for statement, room in alone.items()
        if room > max(large * runs[statement], shared[statement] / _LARGE)
    ]
    if not culprits:
        return
    rate = use.predict_hit_rate(
        use.daemon.cache_mb, frozenset(at for at, statement in enumerate(statements) if statement in culprits)
    )
    if rate < use.present_rate + _WORTHWHILE:
        return
    evidence = [
        f"Statement {index + 1} of {task} put {alone[task, index] / MB:.0f} MB in the cache that was never read again."
        for task, index in culprits
    ]
    yield Finding(
        "Scans that nobody repeats evict what others reuse from LLAP's cache",
        [*evidence, f"Without them, the hit rate would rise from {use.present_rate:.0%} to {rate:.0%}.", _UNSEEN],
        "SET this before those statements.",
        use.predict_saving(use.daemon, rate),
        {llap.IO_ENABLED: "false"},
        tasks=list(dict.fromkeys(task for task, _ in culprits)),
    )


def _compute_measured_rate(reads: Sequence[CacheRead]) -> float:
    return sum(read.hit for read in reads) / sum(read.size for read in reads)


def _estimate_seconds_per_miss(reads: Sequence[CacheRead]) -> float:
    """What a byte takes from storage beyond one from the cache: the wait for it, and its decompression."""

    def compute_io_per_byte(chosen: Sequence[CacheRead]) -> float:
        return sum(read.profile.io_seconds or 0 for read in chosen) / (sum(read.size for read in chosen) or 1)

    cold, warm = [read for read in reads if not read.hit], [read for read in reads if not read.missed]
    waited = sum(read.profile.storage_seconds or 0 for read in reads) / (sum(read.missed for read in reads) or 1)
    return max(waited, compute_io_per_byte(cold) - compute_io_per_byte(warm) if warm else 0)
