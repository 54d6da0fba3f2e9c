"""What is served that is not a page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, StreamingResponse

from airflow_dejavu.reporting.csv_export import write_cache_csv, write_task_csv
from airflow_dejavu.web.render import HEADERS
from airflow_dejavu.web.visit import VisitDep

assets, sheets = APIRouter(), APIRouter()


@assets.get("/assets/{name}")
def serve_asset(name: Literal["view.css", "view.js"]) -> Response:
    return FileResponse(Path(__file__).with_name("assets") / name, headers={"Cache-Control": "private, max-age=600"})


@sheets.get("/cache.csv")
def download_cache_csv(visit: VisitDep) -> Response:
    return _build_download("dejavu-cache.csv", write_cache_csv(visit.store))


@sheets.get("/tasks.csv")
def download_tasks_csv(visit: VisitDep) -> Response:
    return _build_download("dejavu-tasks.csv", write_task_csv(visit.store, visit.reports))


def _build_download(name: str, pieces: Iterator[str]) -> Response:
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    encoded = (piece.encode(errors="backslashreplace") for piece in pieces)
    return StreamingResponse(encoded, media_type="text/csv", headers=headers)
