# Stand-ins for the images that compose.yaml names, for a Docker engine that reaches no registry.
ARG BASE
FROM ${BASE} AS vllm
COPY --chmod=755 vllm.py /usr/local/bin/vllm

FROM ${BASE} AS qdrant
WORKDIR /qdrant
RUN touch readyz && printf '#!/bin/sh\nexec python3 -m http.server 6333\n' >entrypoint.sh && chmod +x entrypoint.sh

FROM ${BASE} AS jaeger
RUN python3 -m venv /opt/jaeger && /opt/jaeger/bin/pip install grpcio opentelemetry-proto
COPY jaeger.py /
CMD ["/opt/jaeger/bin/python", "/jaeger.py"]

FROM ${BASE} AS postgres
COPY --chmod=755 postgres.sh /
CMD ["/postgres.sh"]
