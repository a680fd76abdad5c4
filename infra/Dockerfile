# One image for every service in compose.yaml but PostgreSQL. Build it from the repository's root.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /opt/kgrec/
COPY models /opt/kgrec/models
COPY assets /opt/kgrec/assets
COPY pipelines /opt/kgrec/pipelines
COPY infra/install.py infra/workspace.yaml /opt/kgrec/infra/
# torch's CPU build comes from this index. Make it empty for the CUDA build.
ARG KGREC_TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN PIP_NO_CACHE_DIR=1 python /opt/kgrec/infra/install.py "/opt/kgrec[postgres,s3]"

COPY infra/dagster.yaml /var/lib/dagster/
RUN useradd --uid 1000 --create-home kgrec \
    && mkdir /var/lib/mlflow \
    && chown -R kgrec /var/lib/dagster /var/lib/mlflow

USER kgrec
WORKDIR /project
ENV DAGSTER_HOME=/var/lib/dagster \
    KGREC_CONFIG=/project/kgrec.toml \
    SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
