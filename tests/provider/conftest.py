import json
import os
import sys

import pytest

PROGRAM = f"""#!{sys.executable}
import json, os, signal, sys, time
unstartable = any(word.startswith("spark.eventLog.dir=memory:") for word in sys.argv)
started = "Spark master: yarn, Application Id: application_1_0001"
print("ERROR SparkContext: Error initializing SparkContext." if unstartable else started, flush=True)
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
tuned = any(word.startswith("spark.executor.memory") for word in sys.argv)
signal.signal(signal.SIGTERM, lambda *_: sys.exit("Job 0 cancelled because SparkContext was shut down"))
if "spark.ui.showConsoleProgress=true" in sys.argv:
    print("[Stage 0:>                (0 + 2) / 2]", flush=True)
time.sleep(float(os.environ.get("SLEEP_IF_TUNED" if tuned else "SLEEP", 0)))
sys.exit(unstartable or int(os.environ.get("STATUS", 0)))
"""


@pytest.fixture
def calls(airflow_home, monkeypatch):
    """The arguments of each start of a program that stands in for spark-sql."""
    home = airflow_home / "spark"
    for directory in ("bin", "jars", "conf"):
        (home / directory).mkdir(parents=True)
    (home / "jars" / "spark-core_2.13-4.0.1.jar").touch()
    (home / "bin" / "spark-sql").write_text(PROGRAM)
    (home / "bin" / "spark-sql").chmod(0o700)
    (home / "calls").touch()
    for name in ("SPARK_HOME", "SPARK_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CALLS", str(home / "calls"))
    return lambda: [json.loads(line) for line in (home / "calls").read_text().splitlines()]
