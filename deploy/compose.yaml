# One machine: a planner, its Redis and their monitoring. docs/kubernetes.md gives the command.
name: epcc

services:
  planner:
    image: epcc:0.1.0
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [TORCH_INDEX]
    command:
      - serve
      - --host=0.0.0.0
      - --insecure # the port is published on loopback alone
      - --metrics-port=9464
      - --redis=redis://redis:6379/0
    environment:
      EPCC_REDIS_PASSWORD: ${EPCC_REDIS_PASSWORD:?choose a password for Redis}
    ports: ["127.0.0.1:50051:50051"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 50051), 2)"]
      start_period: 2m
    depends_on: [redis]
    restart: unless-stopped

  redis:
    image: redis:7.4-alpine
    command:
      - redis-server
      - --requirepass
      - ${EPCC_REDIS_PASSWORD:?choose a password for Redis}
      - --save
      - ""
      - --maxmemory
      - 128mb
      - --maxmemory-policy
      - allkeys-lru
    user: redis
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - { source: prometheus, target: /etc/prometheus/prometheus.yml }
    volumes:
      - ./chart/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
    configs:
      - { source: datasources, target: /etc/grafana/provisioning/datasources/epcc.yml }
      - { source: dashboards, target: /etc/grafana/provisioning/dashboards/epcc.yml }
    volumes:
      - ./chart/files/dashboard.json:/etc/grafana/dashboards/epcc.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

configs:
  prometheus:
    content: |
      global: {scrape_interval: 15s, evaluation_interval: 15s}
      rule_files: [alerts.yml]
      scrape_configs:
        - job_name: epcc
          static_configs:
            - targets: ["planner:9464"]
  datasources:
    content: |
      apiVersion: 1
      datasources:
        - {name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}
  dashboards:
    content: |
      apiVersion: 1
      providers:
        - {name: epcc, type: file, options: {path: /etc/grafana/dashboards}}

volumes:
  prometheus:
