# One image for the head, the CPU workers and the GPU learners. From the root of the repository:
#   docker build -f cluster/Dockerfile -t REGISTRY/altrans:0.2.0 .
# PyPI's torch brings its own CUDA libraries, so a GPU node needs only its driver.
FROM python:3.14-slim

# Java runs the LanguageTool judge. KubeRay's probes use wget, and a VM head reaches its workers by ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jre-headless openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY altrans altrans
COPY agents agents
COPY cluster cluster
COPY configs configs
COPY envs envs
COPY rewards rewards
# Ray's autoscaler starts AWS machines through boto3.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3

RUN useradd --create-home --uid 1000 altrans
USER altrans
# `ray up` reads HOME from the image's environment to decide where to mount the auth token, and assumes /root without it.
ENV HOME=/home/altrans
WORKDIR /home/altrans
# Otherwise Docker creates the token's parent directory, owned by root.
RUN mkdir .ray
ENV RAY_USAGE_STATS_ENABLED=0 ORT_DISABLE_TELEMETRY=1 NVIDIA_DRIVER_CAPABILITIES=compute,utility
