# Two images: `retriever`, which carries PyTorch, and `core` for the other four services.
# The base needs Python 3.11 or later as python3, with venv.
ARG BASE=docker.io/library/python:3.11.14-slim-bookworm

FROM ${BASE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_CONSTRAINT=/build/constraints.txt
# pip's own variables, for a mirror or for a CPU build of PyTorch.
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
WORKDIR /build
COPY pyproject.toml constraints.txt scripts/requirements.py ./
RUN python3 -m venv /opt/agentmem \
 && python3 requirements.py postgres >requirements.txt \
 && /opt/agentmem/bin/pip install --requirement requirements.txt

FROM dependencies AS model-dependencies
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
RUN python3 requirements.py models >requirements.txt \
 && /opt/agentmem/bin/pip install --requirement requirements.txt

# The project is a layer of its own, so that a change to it does not install PyTorch again.
FROM dependencies AS project
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . .
RUN /opt/agentmem/bin/pip install --no-deps --root /project .

FROM ${BASE} AS runtime
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home agentmem \
 && install -d -o agentmem /run/agentmem /var/cache/agentmem /var/lib/agentmem
# With one heap for all threads, a service's memory levels off far lower.
ENV PATH=/opt/agentmem/bin:/usr/local/bin:/usr/bin:/bin \
    MALLOC_ARENA_MAX=1 \
    MALLOC_MMAP_THRESHOLD_=1048576 \
    MALLOC_TRIM_THRESHOLD_=8388608 \
    AGENTMEM_DATA_DIR=/var/lib/agentmem \
    HF_HOME=/var/cache/agentmem
USER 10001
WORKDIR /home/agentmem
ENTRYPOINT ["agentmem-kv"]

FROM runtime AS retriever
COPY --from=model-dependencies /opt/agentmem /opt/agentmem
COPY --from=project /project /

FROM runtime AS core
# In Kubernetes, vLLM's pod copies the plug-in from here.
COPY vllm_plugin /opt/agentmem-plugin
COPY --from=dependencies /opt/agentmem /opt/agentmem
COPY --from=project /project /
