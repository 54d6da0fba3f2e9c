"""Exports the cache's setups to JSON, and imports them into another store."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from airflow_dejavu.engines import Engine, load_engine
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Cluster
from airflow_dejavu.model.masking import MASK
from airflow_dejavu.signature import ALGORITHM, Signature
from airflow_dejavu.store import Entry, Store
from airflow_dejavu.store.loading import ImportedSetup
from airflow_dejavu.store.signatures import build_signature_row

MAX_CHARACTERS = 200_000_000

_SIGNATURE = re.compile(r"<(\d{1,2}); ([^:,]+:\d{1,9}(?:, [^:,]+:\d{1,9})*)>")

_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Text = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _ExportedKnob(_Strict):
    value: _Count
    reason: _Text
    input_bytes: _Count
    held_bytes: _Count
    pinned: bool


class _ExportedSetup(_Strict):
    cluster: _Text
    signature: _Text
    knobs: Annotated[dict[str, _ExportedKnob], Field(min_length=1)]


class _ExportFile(_Strict):
    format: Literal[1]
    signature_algorithm: int
    setups: list[_ExportedSetup]
    clusters: dict[str, Cluster]


def export_lines(store: Store) -> Iterator[str]:
    """JSON with one setup to a line, in a fixed order, so that two exports can be compared. It holds no SQL."""
    yield f'{{"format": 1, "signature_algorithm": {ALGORITHM}, "setups": ['
    clusters, separator = set(), " "
    for row in store.signatures.iterate_all():
        if row["setup"]:
            clusters.add(row["cluster_key"])
            knobs = {
                name: {field: (choice | row["origins"][name])[field] for field in _ExportedKnob.model_fields}
                for name, choice in row["setup"].items()
            }
            yield separator + json.dumps({"cluster": row["cluster_key"], "signature": row["signature"], "knobs": knobs})
            separator = ","
    descriptions = {key: asdict(store.cache.get_cluster(key)) for key in clusters}
    yield f'], "clusters": {json.dumps(descriptions, sort_keys=True)}}}'


def import_text(store: Store, text: str, replace: bool, actor: str) -> dict[str, int]:
    """Import an exported cache. Nothing is stored unless the whole file is valid."""
    file = _parse_file(text)
    for key, cluster in file.clusters.items():
        is_masked = MASK in f"{cluster.address}{cluster.shape}"  # then its key cannot be checked
        if cluster.key != key or (cluster.unmasked_key and not is_masked):
            raise DejavuError(f"the description of cluster {key} has been edited; setups cannot move between clusters")
    engines = {key: load_engine(cluster.engine) for key, cluster in file.clusters.items()}
    arrivals: dict[str, dict[str, ImportedSetup]] = defaultdict(dict)
    for number, setup in enumerate(file.setups, 1):
        try:
            if setup.cluster not in engines:
                raise DejavuError(f"its cluster {setup.cluster!r} is not among the file's clusters")
            arrival = _validate_setup(setup, file.clusters[setup.cluster], engines[setup.cluster])
            if arrivals[setup.cluster].setdefault(arrival.signature["key"], arrival) is not arrival:
                raise DejavuError(f"{setup.signature} appears twice; keep one")
        except DejavuError as error:
            raise DejavuError(f"setup {number}: {error}") from error
    return store.load(
        list(file.clusters.values()), {k: list(own.values()) for k, own in arrivals.items()}, replace, actor
    )


def _parse_file(text: str) -> _ExportFile:
    try:
        file = _ExportFile.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part + 1 if isinstance(part, int) else part}: " for part in first["loc"])
        raise DejavuError(f"it is not JSON as `dejavu cache export` writes it: {where}{first['msg']}") from error
    if file.signature_algorithm != ALGORITHM:
        raise DejavuError(
            f"its signatures are of algorithm {file.signature_algorithm} and this release's are of {ALGORITHM}; "
            "export it again with this release"
        )
    return file


def _validate_setup(setup: _ExportedSetup, cluster: Cluster, engine: Engine) -> ImportedSetup:
    if not (parts := _SIGNATURE.fullmatch(setup.signature)):
        raise DejavuError(f"{setup.signature!r} is not a signature, such as '<9; Filter:1, Scan:1>'")
    counts = {name: int(count) for name, count in (item.split(":") for item in parts[2].split(", "))}
    row = build_signature_row(
        setup.cluster, Signature(int(parts[1]), tuple(sorted(counts.items()))), engine.heavy_operators
    )
    allowed = [name for name in engine.knobs if name in cluster.defaults]
    for name, knob in setup.knobs.items():
        if name not in allowed:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, allowed, 1))
            raise DejavuError(f"{name!r} is not a knob that may be set on its cluster{hint}")
        # An adviser may ask for more than the cluster grants. That is capped when a setup is composed.
        if knob.value < (least := min(engine.knobs[name].floor, cluster.defaults[name])):
            raise DejavuError(f"{name} is {knob.value}, but must be at least {least}")
    kind = row["key"], row["family"], row["magnitude"]
    return ImportedSetup(row, [Entry(*kind, name, **knob.model_dump()) for name, knob in setup.knobs.items()])
