"""`dejavu view`, which the demo's last line recommends."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import requests

from airflow_dejavu.embedded.process import LOOPBACK

DEJAVU = Path(sys.executable).with_name("dejavu")


def test_it_serves_a_folders_store_on_loopback_behind_a_login_and_leaves_nothing(recorded, tmp_path):
    command = [DEJAVU, "view", Path(recorded.url.database).parent, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as view:
        try:
            login = json.loads(view.stdout.readline())
            root, servers = login["url"].removesuffix("/plugin/dejavu"), psutil.Process(view.pid).children(True)
            form = {"username": login["user"], "password": login["password"]}
            token = requests.post(f"{root}/auth/token", json=form, timeout=120).json()["access_token"]

            assert "sales.daily" in requests.get(f"{root}/dejavu/", cookies={"_token": token}, timeout=120).text
            assert requests.get(f"{root}/dejavu/", timeout=120).status_code == 401
            assert {connection.laddr.ip for server in servers for connection in server.net_connections()} == {LOOPBACK}
        finally:
            view.terminate()

    assert psutil.wait_procs(servers, timeout=60)[1] == []
    assert list(tmp_path.glob("dejavu-view-*")) == []


def test_a_folder_with_no_store_is_named(tmp_path):
    done = subprocess.run([DEJAVU, "view", tmp_path], capture_output=True, text=True)

    assert (done.returncode, "holds no dejavu.db" in done.stderr) == (1, True)


def test_loading_the_plugin_loads_nothing_of_the_view():
    script = "import sys, airflow_dejavu.provider.plugin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert {name.split(".")[1] for name in loaded if name.startswith("airflow_dejavu.")} <= {
        *("provider", "settings", "errors")
    }
    assert "airflow.api_fastapi.core_api.security" not in loaded
