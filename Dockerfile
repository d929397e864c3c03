FROM rust:1-trixie AS build
WORKDIR /src
COPY . .
# For example: --build-arg FEATURES=sentry
ARG FEATURES=""
RUN cargo install --locked --path . --bin oneseat --features "$FEATURES" --root /out

FROM debian:trixie-slim
# The certificates are for a JWKS URL, Redis over TLS and Sentry; curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/oneseat /usr/local/bin/oneseat

# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s \
    CMD curl --fail --silent --noproxy '*' "http://${ONESEAT_ADMIN_LISTEN:-127.0.0.1:8081}/healthz" || exit 1

# No shell in between, so SIGTERM reaches the server and starts its drain.
ENTRYPOINT ["oneseat"]
CMD ["serve"]
