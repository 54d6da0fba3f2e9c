"""The demo as a user gets it: installed outside the checkout, on a machine with no Java."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from airflow_dejavu.cli import demo
from airflow_dejavu.demo import DemoReport, NightReport
from airflow_dejavu.demo.warehouse import APPENDING_QUERY

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def run_command(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stderr)  # shown if the test fails
    return done.stdout


def test_a_demo_that_is_kept_ends_with_the_command_that_shows_it(tmp_path, monkeypatch, capsys):
    night = NightReport(1, 1, 0, 0, 1, 1)
    monkeypatch.setattr(demo, "run_demo", lambda *_: DemoReport(True, [night], night))
    monkeypatch.setattr(demo, "unwind_on_termination", lambda: None)

    demo.run_command(argparse.Namespace(engine="spark", directory=tmp_path / "my demo", json=False), None)

    last_line = capsys.readouterr().out.splitlines()[-1]
    assert shlex.split(last_line) == [str(UV.with_name("dejavu")), "view", str(tmp_path / "my demo")]


@pytest.mark.spark
def test_a_tuned_night_costs_half_as_much_with_equal_output(tmp_path):
    run_command(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    assert {"view.css", "base.html"} <= {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    run_command(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    run_command(UV, "pip", "install", "--python", tmp_path / "venv", "-c", ROOT / "constraints.txt", f"{wheel}[spark]")
    for directory in ("cwd", "temp"):
        (tmp_path / directory).mkdir()
    env = os.environ | {"JAVA_HOME": str(tmp_path / "no java"), "TMPDIR": str(tmp_path / "temp")}

    report = json.loads(run_command(tmp_path / "venv/bin/dejavu", "demo", "--json", cwd=tmp_path / "cwd", env=env))

    first, *_, last = report["nights"]
    assert report["outputs_equal"]
    assert (first["hits"], first["misses"]) == (0, first["tasks"])
    assert (last["hits"], last["trial_seconds"]) == (last["tasks"], 0)
    # Both tuned nights have the same setups, and noise only ever adds time.
    assert min(night["cost_gb_s"] for night in report["nights"][1:]) <= 0.5 * first["cost_gb_s"]
    append_costs = [night["cost_by_task"][f"q{APPENDING_QUERY}"] for night in report["nights"]]
    # An append keeps its 2 GB driver, so it holds 3.3 GB against 6.8.
    assert min(append_costs[1:]) <= 0.75 * append_costs[0]
    assert report["unseen"]["hits"] == 1
    assert [*(tmp_path / "cwd").iterdir(), *(tmp_path / "temp").iterdir()] == []
    assert not [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(tmp_path) in " ".join(process.info["cmdline"] or [])
    ]
    shutil.rmtree(tmp_path / "venv")
