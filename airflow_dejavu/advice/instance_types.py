"""The cheapest instance type on which the workload runs without spills."""

import math
from collections.abc import Iterator

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.hardware import USABLE, InstanceType
from airflow_dejavu.advice.packing import (
    check_enough_data,
    combine_loads,
    compute_machine_seconds,
    compute_memory_gb_s,
    load_of,
)
from airflow_dejavu.advice.spills import render_spill_fixes
from airflow_dejavu.advice.workload import Workload

_WORTH_MOVING = 0.05
_RUNNERS_UP = 2


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if not workload.advice_rules.has_containers:
        return
    if not workload.price_list:
        yield TooLittleData("there is no price list; give one with --prices")
        return
    if unsure := check_enough_data(workload):
        yield unsure
        return
    cures = [render_spill_fixes(model) for model in workload.models]
    load = combine_loads(map(load_of, workload.models, cures, strict=False))
    bills = {
        instance: compute_machine_seconds(load, instance.machine) / 3600 * instance.price_per_hour
        for instance in workload.price_list
    }
    ranked = sorted(
        (bill for bill in bills if math.isfinite(bills[bill])), key=lambda instance: (bills[instance], -instance.cores)
    )
    largest = max(load, key=lambda container: container.gb)
    if not ranked:
        needed = f"{max(container.cores for container in load)} cores and {largest.gb / USABLE:.1f} GB"
        yield TooLittleData(f"no instance type on the price list has the {needed} that the largest container needs")
        return
    best, current = ranked[0], workload.instance_type
    share = 1 - bills[best] / bills[current] if current in ranked and current else None
    if share is not None and share < _WORTH_MOVING:
        return

    def describe_price(instance: InstanceType) -> str:
        shape = f"{instance.cores} cores, {instance.memory_gb:g} GB, {instance.price_per_hour:g} an hour"
        decimals = max(2, 2 - math.floor(math.log10(bills[instance])))
        return f"{instance.name} ({shape}) would run it for {bills[instance]:,.{decimals}f}."

    per_core = compute_memory_gb_s(load) / sum(load.values())
    evidence = [f"Without spills, containers take {per_core:.2f} GB a core, and the largest {largest.gb:.1f} GB."]
    evidence += [describe_price(instance) for instance in ranked[: 1 + _RUNNERS_UP] if instance != current]
    if current and share is not None:
        evidence.append(f"Today's {describe_price(current)} Moving saves {share:.0%}.")
    else:
        unknown = "To estimate the saving, name today's type with --instance-type."
        evidence.append(f"Today's {current.name} is too small for that container." if current else unknown)
    spills = ", and give the tasks that spill their memory" if any(cures) else ""
    yield Finding(
        f"The cheapest instance type is {best.name}",
        evidence,
        f"Run the workers on {best.name}{spills}.",
        None if share is None else Saving(share * compute_memory_gb_s(load)),
        workload.advice_rules.render_machine_memory(int(best.machine.memory_gb * 1024)),
    )
