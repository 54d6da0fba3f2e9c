"""Programs from conda-forge, installed into a directory without conda."""

import asyncio
import os
from pathlib import Path

lazy import rattler

from airflow_dejavu.errors import DejavuError


def get_tools_directory() -> Path:
    """Where downloads are kept between runs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return Path(os.environ.get("DEJAVU_TOOLS", cache / "airflow-dejavu")).absolute()


def install_packages(name: str, *specs: str) -> Path:
    """Install packages once, and return their prefix."""
    prefix = get_tools_directory() / name
    finished = prefix / ".installed"
    if not finished.exists():
        try:
            asyncio.run(_install_specs(prefix, specs))
        except Exception as error:
            raise DejavuError(f"could not get {' '.join(specs)} from conda-forge ({error})") from error
        finished.touch()
    return prefix


def install_java(version: int) -> Path:
    prefix = install_packages(f"java{version}", f"openjdk={version}")
    return prefix if version == 8 else prefix / "lib" / "jvm"


async def _install_specs(prefix: Path, specs: tuple[str, ...]) -> None:
    cache = get_tools_directory() / "conda-cache"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
