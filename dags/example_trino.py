"""A report on Trino, from TPC-H tables in the connection's schema. On a `presto` connection it is the same."""

import pendulum
from airflow.sdk import DAG

from airflow_dejavu import TunedSQLOperator

with DAG("example_trino", schedule="@daily", start_date=pendulum.datetime(2026, 1, 1), catchup=False):
    report = TunedSQLOperator(
        task_id="revenue_by_priority",
        conn_id="trino_default",
        sql=[
            "CREATE TABLE IF NOT EXISTS revenue_by_priority (priority varchar, revenue decimal(38, 2))",
            "DELETE FROM revenue_by_priority",
            """
            INSERT INTO revenue_by_priority
            SELECT o_orderpriority, sum(l_extendedprice)
            FROM lineitem JOIN orders ON l_orderkey = o_orderkey
            WHERE o_orderdate <= DATE '{{ ds }}'
            GROUP BY 1
            """,
        ],
    )
