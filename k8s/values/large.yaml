# About 10,000 cameras, on your own Kafka and S3.
settings: {max_streams: 12000, max_questions: 128, max_age: 30d}
kafka:
  brokers: kafka-1.example:9093,kafka-2.example:9093,kafka-3.example:9093
  partitions: 96
  secret: wat-kafka
s3: {url: "https://s3.example/wat", secret: wat-s3}
gateway: {replicas: 3}
keepers: {replicas: 48}
retrievers: {replicas: 48}
encoders: {replicas: 4, maxReplicas: 16, gpus: 0.5}
reasoners: {replicas: 2, maxReplicas: 4}
vllm: {enabled: true, replicas: 2}
workers:
  cpu: {minPods: 24, maxPods: 40, cpus: 4, memory: 32Gi}
  gpu: {minPods: 2, maxPods: 8}
models: {claim: wat-models}
dataClaim: wat-data
ingress: {enabled: true, host: wat.example, tlsSecret: wat-example-tls}
monitoring: {enabled: true}
cameras:
  - {name: door, url: "rtsp://door.example/stream1", secret: door-camera}
