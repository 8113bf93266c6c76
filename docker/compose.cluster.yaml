# docker compose -f docker/compose.cluster.yaml up
x-tallyd: &tallyd
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      - RUST_IMAGE
  read_only: true
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true

x-node: &node
  <<: *tallyd
  restart: unless-stopped
  depends_on:
    secret:
      condition: service_completed_successfully
  environment:
    TALLYD_CLUSTER_PORT: 7000
    TALLYD_PEERS: node1:7000,node2:7000,node3:7000
    TALLYD_CLUSTER_SECRET_FILE: /run/cluster/secret
    # Each would otherwise take up to 75% of the host that they share.
    TALLYD_MEMORY_LIMIT: 512m
    # To require a login, set both of these in your shell or in docker/.env.
    TALLYD_USER: ${TALLYD_USER:-}
    TALLYD_PASSWORD: ${TALLYD_PASSWORD:-}
    # Permits running without them. It does not switch off a password that is set.
    TALLYD_NO_AUTH: "true"
    TALLYD_ALLOW_HOST: node1,node2,node3
  # Unlike the image's own check, this fails while the node cannot reach a majority.
  healthcheck:
    test: ["CMD", "tallyd", "cluster", "status"]
    interval: 5s
    timeout: 5s
    start_period: 1h

services:
  # Makes the cluster's secret on the first start. A volume that is new at /data belongs to our user.
  secret:
    <<: *tallyd
    command: cluster secret /data/secret
    network_mode: none
    healthcheck:
      disable: true
    volumes:
      - cluster-secret:/data

  # Set a password before publishing any port beyond 127.0.0.1.
  node1:
    <<: *node
    ports:
      - 127.0.0.1:${HOST_DATA_PORT:-11211}:11211
      - 127.0.0.1:${HOST_HTTP_PORT:-8093}:8093
    volumes:
      - node1-data:/data
      - cluster-secret:/run/cluster:ro

  node2:
    <<: *node
    ports:
      - 127.0.0.1:${HOST_DATA_PORT_2:-11212}:11211
      - 127.0.0.1:${HOST_HTTP_PORT_2:-8094}:8093
    volumes:
      - node2-data:/data
      - cluster-secret:/run/cluster:ro

  node3:
    <<: *node
    ports:
      - 127.0.0.1:${HOST_DATA_PORT_3:-11213}:11211
      - 127.0.0.1:${HOST_HTTP_PORT_3:-8095}:8093
    volumes:
      - node3-data:/data
      - cluster-secret:/run/cluster:ro

volumes:
  cluster-secret:
  node1-data:
  node2-data:
  node3-data:
