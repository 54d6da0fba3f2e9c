# Airflow with this provider, PostgreSQL, a Spark Thrift Server and HiveServer2, for trying things out on one machine.
name: airflow-dejavu

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: airflow-local
    healthcheck:
      test: [CMD, pg_isready, --username, airflow, --host, 127.0.0.1]
      interval: 5s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql/data

  spark:
    image: apache/spark:4.0.1
    command:
      - /opt/spark/bin/spark-submit
      - --conf=spark.driver.host=spark
      - --class=org.apache.spark.sql.hive.thriftserver.HiveThriftServer2
      - spark-internal
    healthcheck:
      test:
        - CMD
        - /opt/spark/bin/beeline
        - -u
        - jdbc:hive2://localhost:10000
        - -e
        - CREATE DATABASE IF NOT EXISTS dejavu_scratch
      interval: 20s
      timeout: 30s
      retries: 15
    ports:
      - 127.0.0.1:10000:10000
      - 127.0.0.1:4040:4040
    volumes:
      - spark:/opt/spark/work-dir

  hive:
    image: apache/hive:4.0.1
    environment:
      SERVICE_NAME: hiveserver2
    ports:
      - 127.0.0.1:10001:10000

  airflow:
    build:
      context: .
      dockerfile_inline: |
        FROM apache/airflow:3.4.1-python3.15
        COPY --chown=airflow:root pyproject.toml README.md /tmp/dejavu/
        COPY --chown=airflow:root airflow_dejavu /tmp/dejavu/airflow_dejavu
        RUN pip install --no-cache-dir apache-airflow==3.4.1 apache-airflow-providers-apache-spark "/tmp/dejavu[postgres]"
    command:
      - bash
      - -c
      - airflow db migrate && dejavu init --scratch dejavu_scratch && exec airflow standalone
    environment:
      AIRFLOW__CORE__LOAD_EXAMPLES: "false"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:airflow-local@postgres/airflow
      # A key file would be lost with the container. Like the passwords here, this default is public.
      AIRFLOW__DEJAVU__ENCRYPTION_KEY: ${DEJAVU_ENCRYPTION_KEY:-b25seSBmb3IgdHJ5aW5nIGFpcmZsb3ctZGVqYXZ1ISE=}
      AIRFLOW_CONN_DEJAVU_DEFAULT: postgres://airflow:airflow-local@postgres/airflow
      AIRFLOW_CONN_HIVESERVER2_DEFAULT: hiveserver2://hive:10000/default
      AIRFLOW_CONN_SPARK_THRIFT: hiveserver2://spark:10000/default
    depends_on:
      postgres: { condition: service_healthy }
      spark: { condition: service_healthy }
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./dags:/opt/airflow/dags:ro

volumes:
  postgres:
  spark:
