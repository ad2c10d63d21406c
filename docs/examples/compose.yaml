# Two nodes and their engine. Telnet to 7777 and 7778, and /join the same room.
x-node: &node
  build: ../..
  environment:
    JOBSERVER_CLUSTER: redis://engine:6379
  depends_on:
    engine:
      condition: service_healthy
  restart: unless-stopped

services:
  engine:
    image: valkey/valkey:8
    command: ["valkey-server", "--save", "", "--maxmemory-policy", "noeviction"]
    healthcheck:
      test: ["CMD", "valkey-cli", "ping"]
      interval: 2s
    restart: unless-stopped
  one:
    <<: *node
    ports: ["127.0.0.1:7777:7777"]
  two:
    <<: *node
    ports: ["127.0.0.1:7778:7777"]
