import subprocess
import sys

LOOK_UP = """
import sys
import airflow_dejavu.tuning.execution.run, airflow_dejavu.clients.beeline, airflow_dejavu.clients.spark_sql
from airflow_dejavu.engines import load_engine
from airflow_dejavu.script import parse_script

for name in ("hive", "spark"):
    parse_script("INSERT OVERWRITE TABLE t SELECT k FROM s", load_engine(name).name)
print(*{"sqlglot", "alembic", "requests", "fsspec", "pydantic", "fastapi"} & set(sys.modules))
"""


def test_a_look_up_imports_no_library_that_only_trials_and_pages_need():
    assert subprocess.run([sys.executable, "-c", LOOK_UP], capture_output=True, text=True, check=True).stdout == "\n"
