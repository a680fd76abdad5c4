# The shared deployment in containers. docs/deployment.md has the three settings that kgrec.toml needs.
#   KGREC_PROJECT=/path/to/folder KGREC_DATABASE_PASSWORD=... docker compose -f infra/compose.yaml up --build
name: kgrec

x-kgrec: &kgrec
  build: { context: .., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  init: true
  volumes:
    - ${KGREC_PROJECT:?Set it to the folder that holds kgrec.toml}:/project

# Passed on from the shell, where they are set.
x-s3: &s3
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-database: &database
  KGREC_DAGSTER_DATABASE: postgresql+psycopg2://kgrec@postgres/dagster
  PGPASSWORD: &password ${KGREC_DATABASE_PASSWORD:?Choose a database password}

x-dagster: &dagster
  <<: *kgrec
  environment: *database
  depends_on:
    dagster-code: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kgrec
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: dagster
    configs:
      - { source: mlflow-database, target: /docker-entrypoint-initdb.d/mlflow.sql }
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kgrec, --dbname, dagster]
      interval: 5s
      retries: 20

  mlflow:
    <<: *kgrec
    command: >-
      mlflow server --host 0.0.0.0 --workers 2 --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
      --backend-store-uri postgresql+psycopg2://kgrec@postgres/mlflow
      --artifacts-destination ${KGREC_ARTIFACTS:-/var/lib/mlflow}
    environment:
      <<: *s3
      PGPASSWORD: *password
    volumes:
      - artifacts:/var/lib/mlflow
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: { condition: service_healthy }

  dagster-code:
    <<: *kgrec
    # A fixed name, so that a new container can tell which runs died with the old one.
    hostname: dagster-code
    command: >-
      dagster code-server start --host 0.0.0.0 --port 4000
      --module-name kgrec.pipelines.definitions --location-name kgrec
    environment:
      <<: [*database, *s3]
      KGREC_MLFLOW_URL: http://127.0.0.1:5000
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/4000"]
      interval: 5s
      retries: 60
    depends_on:
      postgres: { condition: service_healthy }
      mlflow: { condition: service_started }
      spark-worker: { condition: service_started }

  dagster-webserver:
    <<: *dagster
    command: dagster-webserver --host 0.0.0.0 --workspace /opt/kgrec/infra/workspace.yaml
    ports:
      - 127.0.0.1:3000:3000

  dagster-daemon:
    <<: *dagster
    command: dagster-daemon run --workspace /opt/kgrec/infra/workspace.yaml

  spark-master:
    <<: *kgrec
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false

  spark-worker:
    <<: *kgrec
    command: spark-class org.apache.spark.deploy.worker.Worker --work-dir /tmp/spark spark://spark-master:7077
    deploy: { replicas: 2 }
    depends_on: [spark-master]

configs:
  mlflow-database:
    content: CREATE DATABASE mlflow;

volumes:
  database:
  artifacts:
