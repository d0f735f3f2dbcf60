FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh build && apt-get install -y -qq --no-install-recommends make ca-certificates
COPY . .
# Maintenance windows name time zones, and a server with no CA of its own is checked against the system's.
RUN make && DATA_PACKAGES='ca-certificates tzdata' scripts/copy-program.sh /image build/gpufleet \
    && cp -RL --parents /etc/ssl/certs/ca-certificates.crt /etc/os-release /usr/share/common-licenses /image \
    && cp -R --parents /usr/share/zoneinfo /image && rm -rf /image/usr/share/zoneinfo/right \
    && install -D -m 644 LICENSE /image/usr/share/doc/gpufleet/copyright

FROM scratch
ARG REVISION=""
ARG SOURCE=""
ARG CREATED=""
LABEL org.opencontainers.image.title=gpufleet \
      org.opencontainers.image.description="Kubernetes controller that installs and upgrades NVIDIA's GPU stack" \
      org.opencontainers.image.version=0.2.0 \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.revision=$REVISION \
      org.opencontainers.image.source=$SOURCE \
      org.opencontainers.image.created=$CREATED
COPY --from=build /image/ /
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/bin/gpufleet"]
CMD ["run"]
