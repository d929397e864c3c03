FROM rust:1-trixie AS build
WORKDIR /src
COPY . .
# For example: --build-arg FEATURES=sentry
ARG FEATURES=""
RUN cargo install --locked --path . --bin oneseat --features "$FEATURES" --root /out

FROM debian:trixie-slim
# The certificates are for a JWKS URL, Redis over TLS and Sentry.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /out/bin/oneseat /usr/local/bin/oneseat

# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# It holds the data folder, oneseat-data, and the replays of --osu-web.
WORKDIR /data
VOLUME /data
EXPOSE 8080
# The check gets the server's own flags, so it finds the admin listener however that was set.
HEALTHCHECK --interval=10s --timeout=5s \
    CMD sed --null-data '0,/^serve$/d' /proc/1/cmdline | xargs --null oneseat health || exit 1

# No shell in between, so SIGTERM reaches the server and starts its drain.
ENTRYPOINT ["oneseat"]
CMD ["serve"]
