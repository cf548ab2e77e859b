# From the top of a clone: docker build -f tools/packaging/Dockerfile -t weir .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build && mkdir -m 700 /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/weir /usr/bin/weir
COPY --from=build --chown=65532:65532 /data /var/lib/weir
USER 65532:65532
ENV WEIR_LISTEN=:1883 WEIR_ADMIN=:9883 WEIR_DATA=/var/lib/weir
VOLUME /var/lib/weir
EXPOSE 1883 9883
HEALTHCHECK --interval=10s --start-period=5m CMD ["/usr/bin/weir", "ctl", "ready"]
ENTRYPOINT ["/usr/bin/weir", "serve"]
