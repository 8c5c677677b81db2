# Two gateways that share their limits through Redis, before a sample service.
#   STINT_ADMIN_TOKEN=$(openssl rand -hex 32) docker compose -f deploy/docker/compose.yaml up --build
name: stint

x-gateway: &gateway
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  environment:
    STINT_CONFIG: /etc/stint/stint.yaml
    STINT_UPSTREAM: http://app:80
    STINT_STORE: redis://redis:6379
    STINT_ADMIN: ":9090"
    STINT_ADMIN_TOKEN: ${STINT_ADMIN_TOKEN:?set STINT_ADMIN_TOKEN to a long random value}
  # The folder and not the file, so that an editor's rename is seen as a change.
  volumes: ["./policy:/etc/stint:ro"]
  depends_on: [app, redis]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    restart: unless-stopped
  app:
    image: nginx:stable

volumes:
  redis:
