"""Run the cluster until Ctrl-C."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
from airflow_dejavu.errors import DejavuError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m airflow_dejavu.embedded.hive", description=__doc__)
    parser.add_argument("directory", type=Path, help="where the cluster keeps its tables and logs")
    parser.add_argument("--generous", action="store_true", help="default to 4 GB containers and 2 GB masters")
    parser.add_argument("--tpch", type=float, metavar="SCALE", help="load TPC-H data into the database tpch")
    arguments = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    print("Starting Hive. The first start downloads Java and 300 MB of jars.", flush=True)
    try:
        with suppress(KeyboardInterrupt), hive_cluster(arguments.directory, arguments.generous) as cluster:
            if arguments.tpch:
                load_tpch(cluster, arguments.tpch)
            print(f"HiveServer2       {cluster.jdbc_url}")
            print(f"Resource manager  {cluster.yarn_url}")
            print(f"Job history       {cluster.job_history_url}")
            print(f"SQL prompt        {cluster.bin / 'hive'}")
            print("Ctrl-C stops the cluster.", flush=True)
            while True:
                signal.pause()
    except DejavuError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
