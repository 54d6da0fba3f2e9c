"""A real API server with logins, under a base URL, whose store can be swapped while it runs."""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jwt
import requests

from airflow_dejavu.demo.viewer import AIRFLOW, build_environment, migrate_database, start_api_server
from airflow_dejavu.embedded.conda import get_tools_directory
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port
from airflow_dejavu.settings import STORE_CONN_ID

PASSWORD = "for tests"
SECRET = "signs forms in tests"
USERS = (
    "admin:admin",
    "sales-viewer:viewer",
    "sales-editor:user",
    "allbuthr-editor:user",
    "nothing-viewer:viewer",
    "sales-status:viewer",
)
QUIET_CHROMIUM = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@dataclass
class Server:
    url: str
    tokens: dict

    def get_token(self, user):
        if user not in self.tokens:
            answer = requests.post(f"{self.url}/auth/token", json={"username": user, "password": PASSWORD}, timeout=120)
            self.tokens[user] = answer.json()["access_token"]
        return self.tokens[user]

    def get_user_id(self, user):
        return jwt.decode(self.get_token(user), options={"verify_signature": False})["sub"]

    def call_api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.get_token('admin')}"}
        return requests.request(method, f"{self.url}/api/v2/{path}", headers=headers, timeout=120, **options)

    def use_store(self, **connection):
        self.call_api("DELETE", f"connections/{STORE_CONN_ID}")
        self.call_api("POST", "connections", json={"connection_id": STORE_CONN_ID, **connection}).raise_for_status()


@contextmanager
def start_web_server(home, dag_file, users=USERS, use_fab=False, encryption_key=""):
    port = find_free_port()
    url = f"http://{LOOPBACK}:{port}/airflow"
    env = build_environment(home, url, dict.fromkeys(users, PASSWORD)) | {"AIRFLOW__API__SECRET_KEY": SECRET}
    env["AIRFLOW__CORE__AUTH_MANAGER"] = "limited_auth.LimitedAuthManager"
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(home / "auth"), env.get("PYTHONPATH")]))
    env["AIRFLOW__DEJAVU__ENCRYPTION_KEY"] = encryption_key
    if use_fab:
        env["AIRFLOW__CORE__AUTH_MANAGER"] = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
        env["AIRFLOW__FAB__AUTH_RATE_LIMITED"] = "false"
        env["PYTHONPATH"] += f"{os.pathsep}{install_fab()}"
    (home / "auth").mkdir()
    shutil.copy(Path(__file__).with_name("limited_auth.py"), home / "auth")
    (home / "dags").mkdir()
    (home / "dags/dags.py").write_text(dag_file)
    migrate_database(env)
    commands = [[*AIRFLOW, "dags", "reserialize"]]
    if use_fab:
        commands.append([sys.executable, "-P", Path(__file__).with_name("fab_users.py"), PASSWORD])
    for command in commands:
        done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    with start_api_server(env, port):
        yield Server(url, {})


def install_fab():
    """Into a directory of its own, as Flask-AppBuilder needs an older python-dateutil than constraints.txt pins."""
    requirements = Path(__file__).with_name("fab-requirements.txt")
    target = get_tools_directory() / f"fab-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    if not (target / ".installed").exists():
        options = ["--quiet", "--no-deps", "--compile-bytecode", "--python", sys.executable, "--target", target]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, "-r", requirements], check=True)
        (target / ".installed").touch()
    return target


def launch_chromium(playwright):
    """The one on the PATH, or else Playwright's own. `make browser` installs one."""
    paths = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    return playwright.chromium.launch(executable_path=next(paths, None), args=QUIET_CHROMIUM)
