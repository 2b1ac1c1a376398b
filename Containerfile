# An image of tensorwelld and tensorwell. The kernels for GPUs are in it if BUILDER has nvcc.
# BUILDER and BASE must be the same release of Debian or Ubuntu. See docs/install.md.
ARG BASE=debian:13-slim
ARG BUILDER=$BASE

FROM $BUILDER AS build
WORKDIR /source
COPY . .
RUN scripts/package

FROM $BASE
RUN --mount=from=build,source=/source/build,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends /packages/tensorwell_*.deb ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY examples /usr/share/tensorwell/examples

# At this address the daemon starts only with TENSORWELL_TOKEN, a token file or --allow-anonymous.
ENV TENSORWELL_LISTEN=0.0.0.0:7470 TENSORWELL_MANIFESTS=/usr/share/tensorwell/examples
EXPOSE 7470
USER 65532:65532
ENTRYPOINT ["tensorwelld"]
