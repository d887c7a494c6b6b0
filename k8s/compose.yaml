# The whole stack on one machine, with the gateway and Kafka on its loopback:
#   export WAT_TOKEN=$(openssl rand -hex 24) S3_PASSWORD=$(openssl rand -hex 24)   # Keep them.
#   docker compose -f k8s/compose.yaml up
name: wat
services:
  wat:
    build: {context: .., dockerfile: k8s/Dockerfile, target: cpu}
    command: [wat, serve, --fleet]
    environment:
      WAT_LISTEN: 0.0.0.0:7350
      WAT_BEHIND_TLS_PROXY: "true" # The port is published only to loopback.
      WAT_ADMIN_TOKEN: ${WAT_TOKEN:?Set WAT_TOKEN to a secret of 32 characters or more.}
      WAT_DATA_DIR: /data
      WAT_KAFKA: kafka:19092
      WAT_KAFKA_TLS: "false"
      WAT_S3_URL: http://minio:9000/wat
      WAT_S3_ACCESS_KEY: wat
      WAT_S3_SECRET_KEY: ${S3_PASSWORD:?Set S3_PASSWORD to a secret.}
    ports: ["127.0.0.1:7350:7350"]
    volumes: [models:/models, data:/data]
    shm_size: 2gb
    init: true
    stop_grace_period: 2m
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
      minio: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 15s
      start_period: 1m

  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, mkdir -p /data/wat && exec minio server /data]
    environment:
      MINIO_ROOT_USER: wat
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?Set S3_PASSWORD to a secret.}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: [minio:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 10s

volumes: {models: {}, data: {}, kafka: {}, minio: {}}
