FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh build package && apt-get install -y -qq --no-install-recommends make
COPY . .
RUN make package

# The package knows which libraries the program needs.
FROM debian:12-slim AS runtime
LABEL org.opencontainers.image.title=gpufleet org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /src/build/gpufleet_*.deb /tmp/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/gpufleet_*.deb \
    && apt-get clean && rm -r /tmp/gpufleet_*.deb /var/lib/apt/lists/*
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/bin/gpufleet"]
CMD ["run"]
