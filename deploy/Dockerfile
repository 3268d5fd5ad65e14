# Three images, chosen with --target: server, cli and shop. The context is the repository's root.

# Each base needs glibc, and the builder's must be no newer than the others'.
ARG BUILDER=rust:1-bookworm
ARG SERVER=redis:8
ARG BASE=debian:bookworm-slim
ARG PYTHON=python:3-slim

FROM ${BUILDER} AS build
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package redis-guard \
 && cargo build --locked --release --package redis-guard-cli \
 && install -D -t /out target/release/libredis_guard.so target/release/redis-guard

FROM ${SERVER} AS server
USER 0
COPY --from=build /out/libredis_guard.so /usr/lib/redis/modules/
# ldd fails here, and not the server at its start, on a base that cannot load the module.
RUN ldd /usr/lib/redis/modules/libredis_guard.so && install -d -o 999 -g 999 /data
USER 999:999
WORKDIR /data
CMD ["redis-server", "--loadmodule", "/usr/lib/redis/modules/libredis_guard.so"]

FROM ${BASE} AS cli
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# For an init container to copy into another image's pod.
COPY --from=build /out/libredis_guard.so /usr/lib/redis/modules/
COPY --from=build /out/redis-guard /usr/bin/
USER 65534:65534
ENTRYPOINT ["redis-guard"]

FROM ${PYTHON} AS shop
COPY clients/python /src/python
COPY examples/fastapi/requirements.txt examples/fastapi/shop.py /shop/
RUN python3 -m venv /venv && /venv/bin/pip install --quiet --no-cache-dir /src/python -r /shop/requirements.txt
USER 65534:65534
WORKDIR /shop
ENTRYPOINT ["/venv/bin/uvicorn", "shop:app"]
