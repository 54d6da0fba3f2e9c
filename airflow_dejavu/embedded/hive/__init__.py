"""Hive 4 on real YARN containers, with Tez, MapReduce and LLAP, all on loopback."""

from airflow_dejavu.embedded.hive.cluster import HiveCluster, hive_cluster
from airflow_dejavu.embedded.hive.daemon import llap_daemon
from airflow_dejavu.embedded.hive.tables import load_tpch

__all__ = ["HiveCluster", "hive_cluster", "llap_daemon", "load_tpch"]
