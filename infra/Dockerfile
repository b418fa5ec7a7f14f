# From the repository's root:
#   docker build -f infra/Dockerfile -t ra-ngcf .
#   docker build -f infra/Dockerfile -t ra-ngcf:gpu --build-arg BASE=nvidia/cuda:13.3.1-devel-ubuntu26.04 .
# The second has nvcc, so Horovod gets NCCL. Its CUDA must be the major version that torch is built for.
ARG BASE=ubuntu:26.04
FROM ${BASE}

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        g++ make openjdk-25-jre-headless python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/ra-ngcf
COPY .python-version Makefile README.md pyproject.toml requirements.txt ./
COPY infra/setup infra/setup
COPY jobs jobs
COPY ra_ngcf ra_ngcf
# Set-up sizes the driver's heap for the machine that it runs on, which here is the builder.
RUN UV_NO_CACHE=1 make setup s3 && sed -i /^spark.driver.memory/d .venv/lib/python*/site-packages/pyspark/conf/spark-defaults.conf \
    && useradd --create-home --uid 10001 recommender

ENV PATH=/opt/ra-ngcf/.venv/bin:$PATH
USER 10001
WORKDIR /home/recommender
CMD ["ra-ngcf", "--help"]
