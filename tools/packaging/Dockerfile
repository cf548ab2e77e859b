# From the top of a clone: docker build -f tools/packaging/Dockerfile -t weir .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build PROGRAMS=./cmd/weir && mkdir -m 700 /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/weir /usr/bin/weir
COPY --from=build --chown=65532:65532 /data /var/lib/weir
USER 65532:65532
# A mounted configuration beats these defaults. The run file leads weir ctl, and so the
# health check, to the admin address and the data directory that are in use.
ENV WEIR_DEFAULT_LISTEN=:1883 WEIR_DEFAULT_ADMIN=:9883 WEIR_DEFAULT_DATA=/var/lib/weir WEIR_RUN_FILE=/var/lib/weir/run.json
VOLUME /var/lib/weir
EXPOSE 1883 9883
HEALTHCHECK --interval=10s --start-period=5m CMD ["/usr/bin/weir", "ctl", "ready"]
ENTRYPOINT ["/usr/bin/weir", "serve"]
