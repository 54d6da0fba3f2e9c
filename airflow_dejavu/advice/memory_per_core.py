"""Containers whose memory per core is not the machines', so that one runs out while the other is left over."""

import math
from collections.abc import Iterator, Sequence

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.hardware import Machine
from airflow_dejavu.advice.packing import (
    Load,
    check_enough_data,
    combine_loads,
    compute_machine_seconds,
    compute_memory_gb_s,
    load_of,
)
from airflow_dejavu.advice.task_model import TaskModel
from airflow_dejavu.advice.workload import Workload

_STRANDED = 0.2  # of a machine's cores or memory
_MARGIN = 1.5  # no trial confirms this advice


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if not workload.advice_rules.has_containers:
        return
    if not (machine := workload.machine):
        yield TooLittleData("the machines' shape is not known; give --cores and --memory-gb, or set [dejavu] yarn_url")
        return
    if unsure := check_enough_data(workload):
        yield unsure
        return
    loads = [load_of(model) for model in workload.models]
    load = combine_loads(loads)
    if math.isinf(occupied := compute_machine_seconds(load, machine)):
        cores, gb = max(container.cores for container in load), max(container.gb for container in load)
        yield TooLittleData(f"containers have up to {Machine(cores, gb)}, so machines cannot have only {machine}")
        return
    idle_cores = machine.cores - sum(load.values()) / occupied
    idle_gb = machine.memory_gb - compute_memory_gb_s(load) / occupied
    per_core, offered = compute_memory_gb_s(load) / sum(load.values()), machine.memory_gb / machine.cores
    evidence = [
        f"Containers take {per_core:.2f} GB a core. Machines of {machine} have {offered:.2f}.",
        f"A full machine has {idle_cores:.1f} cores ({idle_cores / machine.cores:.0%}) "
        f"and {idle_gb:.1f} GB ({idle_gb / machine.memory_gb:.0%}) stranded.",
    ]
    usual_cores = max(load, key=load.__getitem__).cores
    cores = machine.cores // usual_cores * usual_cores
    matching = Machine(cores, math.ceil(per_core * cores))
    action = f"Use machines that give containers {matching}."
    settings = workload.advice_rules.render_machine_memory(int(matching.memory_gb) * 1024)
    if idle_cores >= _STRANDED * machine.cores:
        yield _suggest_resized_containers(workload, machine, loads, per_core, evidence) or Finding(
            "Containers strand the machines' cores",
            [*evidence, "The tasks are not known to fit in smaller containers."],
            action,
            None,
            settings,
        )
    elif idle_gb >= _STRANDED * machine.memory_gb and matching.memory_gb < machine.memory_gb:
        saving = Saving((1 - matching.memory_gb / machine.memory_gb) * compute_memory_gb_s(load))
        yield Finding("Containers strand the machines' memory", evidence, action, saving, settings)


def _suggest_resized_containers(
    workload: Workload, machine: Machine, loads: Sequence[Load], per_core: float, evidence: Sequence[str]
) -> Finding | None:
    """The containers that fill a machine, for the tasks that fit in them."""
    load, advice_rules = combine_loads(loads), workload.advice_rules
    usual = max(load, key=load.__getitem__)
    cores = max(count for count in range(1, usual.cores + 1) if machine.cores % count == 0)
    if not advice_rules.count_slots(cores):
        return None
    memory = advice_rules.fit_memory_knobs(cores * min(per_core, machine.memory_gb / machine.cores))
    fitting = {
        model.task
        for model, own in zip(workload.models, loads, strict=True)
        if _fits_container(model, own, memory, cores)
    }
    if not fitting or (advice_rules.server_sets_memory and len(fitting) < len(workload.tasks)):
        return None
    settings = advice_rules.render_container(
        memory, None if all(container.cores == cores for container in load) else cores
    )
    resized = (
        load_of(model, settings) if model.task in fitting else own
        for model, own in zip(workload.models, loads, strict=True)
    )
    freed = 1 - compute_machine_seconds(combine_loads(resized), machine) / compute_machine_seconds(load, machine)
    if freed <= 0:
        return None
    return Finding(
        "Containers strand the machines' cores",
        [*evidence, f"{len(fitting)} of {len(workload.tasks)} tasks have larger containers, and fit in smaller ones."],
        "Restart the server with this."
        if advice_rules.server_sets_memory
        else "Set this on these tasks, and no others.",
        Saving(freed * compute_memory_gb_s(load)),
        settings,
        tasks=[task for task in workload.tasks if task in fitting],
        sizes_memory=True,
    )


def _fits_container(model: TaskModel, load: Load, memory: dict[str, int], cores: int) -> bool:
    """In a smaller container than it has. What it needs holds for its own cores, and so for fewer."""
    needs = {knob: model.needs(knob, _MARGIN) for knob in memory}
    if not load or any(need is None or need > memory[knob] for knob, need in needs.items()):
        return False
    smaller_gb = max(container.gb for container in load_of(model, model.advice_rules.render_container(memory, cores)))
    return all(container.cores >= cores for container in load) and any(container.gb > smaller_gb for container in load)
