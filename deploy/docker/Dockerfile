# From the top of the repository: docker build -f deploy/docker/Dockerfile -t stint .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/stint ./cmd/stint && mkdir /out/state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/stint /stint
COPY --from=build --chown=65532:65532 /out/state /var/lib/stint
USER 65532:65532
ENV STINT_STATE_DIR=/var/lib/stint
VOLUME /var/lib/stint
EXPOSE 8080 9090
ENTRYPOINT ["/stint"]
CMD ["serve"]
