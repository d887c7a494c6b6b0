# From the repository's root:
#   docker build -f k8s/Dockerfile --target cpu -t wat:0.1.0 .
#   docker build -f k8s/Dockerfile --target cuda -t wat:0.1.0-cuda .
FROM python:3.11-slim-bookworm AS base
# procps stops replicas in order, and Triton compiles with gcc.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev procps && rm -r /var/lib/apt/lists
# Without this file, Ray's head probes for a cloud's metadata.
RUN useradd --uid 10001 --create-home wat && echo '{}' > /home/wat/ray_bootstrap_config.yaml \
    && install --directory --owner wat /models /data
ENV HOME=/home/wat HF_HOME=/models XDG_CACHE_HOME=/tmp/cache XDG_CONFIG_HOME=/tmp/config TRITON_HOME=/tmp \
    RAY_USAGE_STATS_ENABLED=0 AWS_EC2_METADATA_DISABLED=true UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_SYSTEM_PYTHON=1
WORKDIR /opt/wat
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY protos protos
COPY pipeline pipeline
COPY training training
COPY services services
RUN pip install --no-cache-dir --constraint constraints.txt uv

FROM base AS cpu
ARG UV_TORCH_BACKEND=cpu
RUN uv pip install --constraint constraints.txt '.[fleet,train]'
USER 10001
WORKDIR /tmp

FROM base AS cuda
# The two builds of FAISS own the same files.
RUN uv pip install --constraint constraints.txt '.[fleet,train]' \
    && uv pip uninstall faiss-cpu && uv pip install --constraint constraints.txt faiss-gpu==1.15.1
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /tmp
