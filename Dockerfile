# The base only builds; it may be any Debian from 12 on. The image holds the binary, its libraries, the CA roots
# and the time zones.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates gcc libc6-dev make pkg-config protobuf-c-compiler tzdata \
        libcurl4-openssl-dev libevent-dev libglib2.0-dev libjansson-dev libnghttp2-dev \
        libprotobuf-c-dev libssl-dev libyaml-dev
WORKDIR /src
COPY . .
RUN make -j"$(nproc)" CFLAGS=-O2 LDFLAGS=-s && scripts/image-root.sh build/capstan /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 9443 9440 8080
ENTRYPOINT ["/usr/bin/capstan"]
