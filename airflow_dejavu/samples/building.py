"""Builds one family in a new table, which readers get only once it is whole."""

import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError
from airflow_dejavu.samples.choice import SMALLEST_CAP, Option
from airflow_dejavu.samples.links import Links
from airflow_dejavu.samples.sample_queries import ALL, NONE, SampleQueryBuilder, get_partition_columns
from airflow_dejavu.store import Family

_GRACE_SECONDS = 600


@dataclass(frozen=True)
class FamilyBuilder:
    links: Links
    option: Option

    def keep(self, old: Family | None, room_bytes: float) -> tuple[Family, str]:
        """The family that is ready afterwards, and what was done for it."""
        table, caps = self.option.table, self.option.caps
        if old and (old.sight, old.columns, old.endpoint) == (table.sight, table.columns, table.endpoint):
            changed = {path for path, _ in old.partitions.items() ^ self._get_versions().items()}
            if not changed and (old.fingerprint, old.caps[-1]) == (table.fingerprint, caps[-1]):
                return old, "fresh"
            located = changed or old.fingerprint == table.fingerprint  # or else any partition may have changed
            family = self._update_family(old, changed) if located and old.caps[-1] >= caps[-1] else None
        else:
            family = None
        done = "updated" if family else "built"
        family = family or self._draw(caps)
        while family.bytes > room_bytes:  # its rows are wider than was thought
            caps = [cap // 2 for cap in family.caps if cap // 2 >= SMALLEST_CAP]
            try:
                if not caps:
                    raise ReplayNotAllowedError("even its smallest sample does not fit into the budget")
                thinned = self._draw(caps, NONE, family)
            finally:
                self.links.store.families.retire_family(family)
            family = thinned
        if not self.links.store.families.publish(family):
            raise DejavuError("it was given up while it was being built")
        return family, done

    def _update_family(self, old: Family, changed: Collection[str]) -> Family | None:
        """None if only a read of the whole table will do."""
        link = self.links.open_shadow_link(old.endpoint)
        condition = SampleQueryBuilder(link.engine.sampling, old).build_partition_filter(changed)
        if condition == ALL or set(changed) >= set(old.partitions):
            return None
        family = self._draw(self.option.caps, condition, old)
        # A value that is confined to its partition goes with it, and leaves no rows behind.
        if not old.partitions.keys().isdisjoint(changed) and not get_partition_columns(changed) <= set(old.strata):
            [(starved,)] = link.session.execute(
                SampleQueryBuilder(link.engine.sampling, family).build_depletion_query(old)
            )
            if int(starved):
                self.links.store.families.retire_family(family)
                return None
        return family

    def _draw(self, caps: Sequence[int], changed: str = ALL, predecessor: Family | None = None) -> Family:
        links, table = self.links, self.option.table
        link, scratch = (
            links.open_shadow_link(table.endpoint),
            links.create_scratch_area(f"dejavu_sample_{uuid.uuid4().hex[:12]}"),
        )
        engine, session = link.engine, link.session
        home = engine.get_scratch_directories(session, scratch.database)
        family = Family(
            name=scratch.format_table_name(0),
            warehouse=table.warehouse,
            source=table.name,
            columns=table.columns,
            strata=list(self.option.strata),
            endpoint=table.endpoint,
            caps=list(caps),
            sight=table.sight,
            fingerprint=table.fingerprint,
            partitions=self._get_versions(),
            ends_at=time.time() + links.deadline - time.monotonic() + _GRACE_SECONDS,
        )
        drawing = SampleQueryBuilder(engine.sampling, family)
        links.store.families.start(family)
        try:
            engine.sampling.create(
                session, family.name, drawing.columns, drawing.build_sample_query(changed, predecessor)
            )
            made = engine.describe_table(session, family.name)
            if made is None or not (made.location or "").startswith(home):
                links.store.families.delete_family(family)  # dropping it could take someone else's files along
                raise ReplayNotAllowedError(
                    f"the sample {family.name} lies outside the scratch area; it was left there"
                )
            census = [[int(field) for field in row] for row in session.execute(drawing.build_count_query())]
            if any(misplaced for *_, misplaced in census):
                raise ReplayNotAllowedError(
                    "the engine gave one row several random numbers, so its sample would be biased"
                )
            added = {level: rows for level, rows, _ in census}
            size = sum(partition.bytes for partition in engine.sampling.list_partitions(session, family.name).values())
        except BaseException:
            links.store.families.retire_family(family)
            raise
        return replace(family, rows=list(accumulate(added.get(level, 0) for level in range(len(caps)))), bytes=size)

    def _get_versions(self) -> dict[str, str]:
        return {path: partition.version for path, partition in self.option.table.partitions.items()}
