import os
import tempfile

import pytest
from hypothesis import configuration

from airflow_dejavu.store import Store

# Before anything imports Airflow: no test may see a developer's own installation.
_home = tempfile.TemporaryDirectory(prefix="dejavu-tests-")
for _name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[_name]
os.environ.update(AIRFLOW_HOME=_home.name, AIRFLOW__CORE__LOAD_EXAMPLES="false")
configuration.set_hypothesis_home_dir(f"{_home.name}/hypothesis")


@pytest.fixture
def store(tmp_path):
    return Store.from_directory(tmp_path / "dejavu")


@pytest.fixture
def airflow_home(tmp_path, monkeypatch):
    """For operators run in this process. Their default store is the `store` fixture."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import start_postgres

    with start_postgres() as new_database:
        yield new_database


@pytest.fixture(scope="session")
def trino_database(postgres):
    return postgres()


@pytest.fixture(scope="session")
def real_trino(tmp_path_factory, trino_database):
    from tests.support.trino import start_shared_trino

    with start_shared_trino(tmp_path_factory.mktemp("trino"), trino_database) as trino:
        yield trino
