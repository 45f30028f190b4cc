FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN uv venv /opt/watchgate \
    && uv pip install --python /opt/watchgate --compile-bytecode --constraints requirements.lock .

FROM python:3.12-slim
COPY --from=build /opt/watchgate /opt/watchgate
COPY deploy/prepare.sh /opt/watchgate/prepare.sh
RUN id=8420; for name in gate bot worker executor; do \
        groupadd --gid $id watchgate-$name && useradd --uid $id --gid $id --no-create-home watchgate-$name; \
        id=$((id + 1)); \
    done
ENV PATH=/opt/watchgate/bin:$PATH MALLOC_ARENA_MAX=1
USER watchgate-worker
ENTRYPOINT ["watchgate"]
