# One image for every command. docs/operations.md says how to build and name it.
FROM python:3.11-slim-trixie AS base

FROM base AS build
WORKDIR /src
COPY constraints.txt ./
RUN python -m venv /opt/shim \
 && /opt/shim/bin/pip install --no-cache-dir --only-binary=:all: --no-deps -r constraints.txt
COPY pyproject.toml README.md LICENSE ./
COPY shim shim
# The check fails the build if constraints.txt has fallen behind pyproject.toml.
RUN /opt/shim/bin/pip install --no-cache-dir --no-deps . \
 && /opt/shim/bin/pip check

FROM base
LABEL org.opencontainers.image.title="shim-scheduler" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/shim /opt/shim
# With the last two, the scheduler can give the memory of deleted pods back: see shim/service/memory.py.
ENV PATH=/opt/shim/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 \
    PYTHONMALLOC=malloc MALLOC_ARENA_MAX=1
USER 65532:65532
ENTRYPOINT ["shim"]
CMD ["--help"]
