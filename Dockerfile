# Any base with Python 3.14 and its venv module will do.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
# PyPI's torch brings gigabytes of GPU libraries. This index has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG EXTRAS=avro,confluent
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/labelsieve && /opt/labelsieve/bin/pip install --index-url "${TORCH_INDEX}" torch
COPY . /source
RUN /opt/labelsieve/bin/pip install "/source[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/labelsieve /opt/labelsieve
RUN useradd --uid 10001 --create-home labelsieve && install -d -o labelsieve -m 700 /data
ENV PATH=/opt/labelsieve/bin:${PATH} LABELSIEVE_HTTP__HOST=0.0.0.0 LABELSIEVE_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python3", "-c", \
    "import http.client, os, sys; \
probe = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('LABELSIEVE_HTTP__PORT') or 9464)); \
probe.request('GET', '/healthz'); sys.exit(probe.getresponse().status != 200)"]
ENTRYPOINT ["labelsieve"]
CMD ["run"]
