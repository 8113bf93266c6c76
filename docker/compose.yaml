# docker compose -f docker/compose.yaml up
services:
  tallyd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        - RUST_IMAGE
    restart: unless-stopped
    # Set a password before publishing these beyond 127.0.0.1.
    ports:
      - 127.0.0.1:${HOST_DATA_PORT:-11211}:11211
      - 127.0.0.1:${HOST_HTTP_PORT:-8093}:8093
    volumes:
      - tallyd-data:/data
    environment:
      # To require a login, set both of these in your shell or in docker/.env.
      TALLYD_USER: ${TALLYD_USER:-}
      TALLYD_PASSWORD: ${TALLYD_PASSWORD:-}
      # Permits running without them. It does not switch off a password that is set.
      TALLYD_NO_AUTH: "true"
      # Couchbase's clients connect to the ports that the server names.
      TALLYD_ADVERTISE_PORT: ${HOST_DATA_PORT:-}
      TALLYD_ADVERTISE_HTTP_PORT: ${HOST_HTTP_PORT:-}
      # The name by which other services, such as Prometheus, reach the HTTP port.
      TALLYD_ALLOW_HOST: tallyd
    # tallyd fits itself into this, or into the host's memory, with up to 75% for its data.
    # mem_limit: 4g
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  tallyd-data:
