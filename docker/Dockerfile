# Build from the project's root: docker build -f docker/Dockerfile -t streamgen .
# The base needs python3, of version 3.11 or later, with its venv module.
ARG BASE=python:3.11-slim

FROM $BASE AS build
RUN python3 -m venv /opt/streamgen
COPY pyproject.toml README.md /source/
COPY streamgen /source/streamgen
RUN /opt/streamgen/bin/pip install --no-cache-dir "/source[all]"
# Kernels that were compiled for the builder's own processor would not load on another.
ENV STREAMGEN_CACHE_DIR=/opt/streamgen/kernels NUMBA_CPU_NAME=generic
COPY docker/compile_kernels.py docker/write_events.py /source/
RUN /opt/streamgen/bin/python /source/compile_kernels.py
RUN /opt/streamgen/bin/python /source/write_events.py /events.jsonl.gz

FROM $BASE
RUN useradd --uid 10001 --create-home streamgen
COPY --from=build /opt/streamgen /opt/streamgen
COPY --from=build /events.jsonl.gz /example/
ENV PATH=/opt/streamgen/bin:/usr/local/bin:/usr/bin:/bin \
    STREAMGEN_CACHE_DIR=/opt/streamgen/kernels NUMBA_CPU_NAME=generic
WORKDIR /example
USER 10001
ENTRYPOINT ["streamgen"]
CMD ["--help"]
