"""Thin Spark executors, each of which pays for a JVM that several cores could share."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.task_model import TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.engines.spark.knobs import (
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    RESERVED_MB,
    compute_container_gb,
    compute_merged_heap,
    get_heap_mb,
)

_FAT_CORES = (4, 5, 3, 2)  # by preference; with more, tasks queue for garbage collection and for storage
_WORTH_CHANGING = 0.03  # of the executors' memory


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if workload.cluster.engine != "spark" or workload.cluster.shape["tasks run in"] == "driver":
        return
    if workload.lacks_counter("slots"):
        yield TooLittleData("no profile says how many executors there were; the next run will")
    alike: dict[tuple[int, int, int], list[TaskModel]] = defaultdict(list)
    for model in workload.models:
        if model.stages and EXECUTOR_CORES not in model.task.overrides.launch:  # or else the tuner has packed them
            cores = model.advice_rules.get_container_cores(model.get_settings(model.stages[0].statement))
            tuned = EXECUTOR_MEMORY.name in model.task.overrides.launch
            heap = workload.cluster.defaults[EXECUTOR_MEMORY.name] if tuned else _get_heap_mb(model)
            slots = max(stage.profile.slots or 0 for stage in model.stages)
            # A merged executor gives each task the memory that it has in a thin one.
            has_failed = heap <= model.task.failed_sizes.get(EXECUTOR_MEMORY.name, 0)
            if cores and not has_failed and (fat := _choose_fat_cores(cores, heap, slots, workload)):
                alike[cores, heap, fat].append(model)
    for (cores, heap, fat), models in alike.items():
        merged = fat // cores

        def render_packed(thin_mb: int, merged: int = merged, fat: int = fat) -> dict[str, str]:
            return workload.advice_rules.render_container(
                {EXECUTOR_MEMORY.name: compute_merged_heap(thin_mb, merged)}, fat
            )

        thin_gb, fat_gb = _compute_container_gb(heap), compute_container_gb(render_packed(heap), "executor")
        if fat_gb > (1 - _WORTH_CHANGING) * merged * thin_gb:
            continue
        yield Finding(
            f"Executors are thin: {fat} cores could share each, not {cores}",
            [
                f"Each has a heap of {heap} MB and takes {thin_gb:.2f} GB, of which "
                f"{thin_gb - (heap - RESERVED_MB) / 1024:.2f} GB are overhead and Spark's reserve.",
                f"One of {fat_gb:.2f} GB gives tasks the memory of {merged} that take {merged * thin_gb:.2f} GB.",
            ],
            f"Set this where the cores are set now, and divide the number of executors by {merged}. "
            "A task that sets its own executor memory needs it raised likewise.",
            Saving.from_parts(model.estimate_script_saving(render_packed(_get_heap_mb(model))) for model in models),
            render_packed(heap),
            tasks=[model.task for model in models],
            sizes_memory=True,
        )


def _choose_fat_cores(cores: int, heap: int, slots: int, workload: Workload) -> int | None:
    """So that hardly a slot is lost or added, and no machine is left with odd cores."""
    machine, count_slots = workload.machine, workload.advice_rules.count_slots
    for fat in _FAT_CORES:
        fat_slots = count_slots(fat)
        is_multiple = fat > cores and fat % cores == 0 and fat_slots == fat // cores * count_slots(cores)
        if is_multiple and 0 < fat_slots <= slots and slots % fat_slots <= slots / 10:
            fits = not machine or (
                machine.cores % fat == 0
                and _compute_container_gb(compute_merged_heap(heap, fat // cores)) <= machine.memory_gb
            )
            if fits:
                return fat
    return None


def _get_heap_mb(model: TaskModel) -> int:
    return get_heap_mb(model.get_settings(model.stages[0].statement), "executor")


def _compute_container_gb(heap: int) -> float:
    return compute_container_gb({EXECUTOR_MEMORY.name: str(heap)}, "executor")
