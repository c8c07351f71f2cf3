# Build from the project's root: docker build -f docker/Dockerfile -t streamgen .
FROM python:3.11-slim AS build
RUN python -m venv /opt/streamgen
COPY pyproject.toml README.md /source/
COPY streamgen /source/streamgen
RUN /opt/streamgen/bin/pip install --no-cache-dir "/source[confluent,dashboard]"
COPY docker/write_events.py /source/
RUN /opt/streamgen/bin/python /source/write_events.py /events.jsonl.gz

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home streamgen
COPY --from=build /opt/streamgen /opt/streamgen
COPY --from=build /events.jsonl.gz /example/
ENV PATH=/opt/streamgen/bin:$PATH
WORKDIR /example
USER 10001
ENTRYPOINT ["streamgen"]
CMD ["--help"]
