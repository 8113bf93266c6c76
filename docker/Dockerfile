# From the top of the repository: docker build -f docker/Dockerfile -t tallyd .

ARG RUST_IMAGE=rust:1.95-bookworm
FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# Naming the target keeps crt-static away from procedural macros, which cannot be static.
RUN RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" \
    cargo install --locked --path . --target "$(rustc --print host-tuple)" \
        --root /image/usr/local --no-track
# The user has the name and number that it has in memcached's image, for `-u memcache`.
RUN ln -s tallyd /image/usr/local/bin/memcached \
    && install -D -m 644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt \
    && printf '%s\n' root:x:0:0::/: memcache:x:11211:11211::/: >/image/etc/passwd \
    && install -d -m 1777 /image/tmp \
    && install -d -m 700 -o 11211 -g 11211 /image/data

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin TALLYD_DATA_DIR=/data TALLYD_LISTEN=*
USER 11211:11211
VOLUME /data
EXPOSE 11211 8093
# The port opens after recovery. Until its first answer the container is starting, not unhealthy.
HEALTHCHECK --interval=5s --timeout=5s --start-period=1h CMD ["tallyd", "health"]
ENTRYPOINT ["tallyd"]
