# A worker for a model of your own. After `make wheel`, from the repository's root:
# docker build -f python/Dockerfile --build-context wheels=target/wheels -t herd-python .
# BASE needs a glibc at least as new as that of the machine that made the wheel.
ARG BASE=docker.io/library/python:3.13-slim-trixie

FROM ${BASE}
# What the script imports besides Herd, as pip's arguments.
ARG PACKAGES=torch
RUN pip install --no-cache-dir $PACKAGES && useradd --uid 10001 --create-home herd
RUN --mount=from=wheels,target=/wheels pip install --no-cache-dir /wheels/*.whl
# It calls `herd.serve`.
ARG SCRIPT=examples/own_model.py
COPY ${SCRIPT} /app/worker.py
USER 10001
WORKDIR /home/herd
ENTRYPOINT ["python", "/app/worker.py"]
CMD ["--serve"]
