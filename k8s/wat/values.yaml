# docs/kubernetes.md explains these. Give Kafka and S3, or set trial.enabled.

image: # Built from k8s/Dockerfile, and pushed to a registry of yours.
  cpu: wat:0.1.0
  cuda: wat:0.1.0-cuda
  pullSecrets: []

# WAT's own settings, such as max_age or model. Secrets do not belong here.
settings: {}

kafka:
  brokers: "" # HOST:PORT,HOST:PORT
  topic: wat.frames
  partitions: 12
  tls: true
  sasl: SCRAM-SHA-512
  secret: "" # With the keys username and password.
  publisherSecret: "" # Likewise, for the cameras below. It need only write to the topic.
  caSecret: "" # With the key ca.crt, for a private authority.

s3:
  url: "" # https://HOST/BUCKET
  region: us-east-1
  secret: "" # With the keys access_key and secret_key.
  caSecret: ""

# One Kafka broker and one MinIO server, with no redundancy. It needs the Strimzi operator.
trial:
  enabled: false
  kafkaVersion: 4.3.1
  kafkaStorage: 80Gi
  minioImage: minio/minio:RELEASE.2025-01-20T14-49-07Z
  minioStorage: 50Gi

# `gpus` is each replica's share of one GPU. At 0 it runs on a CPU.
keepers: {replicas: 2, gpus: 0}
retrievers: {replicas: 1, gpus: 0}
encoders: {replicas: 1, maxReplicas: 1, gpus: 0.2}
reasoners: {replicas: 1, maxReplicas: 1, gpus: 0.8}
modelCpus: 2 # For each encoder and reasoner. The others take one.
autoscaling: {upDelaySeconds: 30, downDelaySeconds: 600}

gateway:
  replicas: 2
  serviceType: ClusterIP
  tokenSecret: "" # With the key token. By default one is made.
  tlsSecret: "" # A kubernetes.io/tls Secret. By default one is made, with an authority of its own.
  tlsNames: [] # More names for that one.
  resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 3Gi}}

ingress:
  enabled: false
  className: nginx
  host: ""
  tlsSecret: ""
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPCS
    nginx.ingress.kubernetes.io/proxy-body-size: 17m

head:
  resources: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 6Gi}}

# Ray's autoscaler adds and removes these pods as the replicas above need them.
workers:
  cpu:
    minPods: 0
    maxPods: 10
    cpus: 2
    memory: 8Gi
    sharedMemory: 1Gi
    nodeSelector: {}
    tolerations: []
  gpu:
    minPods: 0
    maxPods: 4
    cpus: 6
    memory: 40Gi
    sharedMemory: 4Gi
    nodeSelector: {}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

models:
  claim: "" # A ReadWriteMany volume. Without one, each new pod downloads its models.
  hubSecret: "" # With the key token, for gated models.

# Mounted at /data in every Ray pod: footage, training sets, and results for the setting `trained`.
dataClaim: ""

# Each has a name and a url, or urlSecret with the key url. Optional: ignore, and secret with username and password.
cameras: []

vllm:
  enabled: false
  image: vllm/vllm-openai:v0.36.0
  model: Qwen/Qwen2.5-VL-7B-Instruct
  replicas: 1
  gpus: 1
  arguments: ["--max-model-len=16384"]

# By name: {command: [wat, train, ...], workers: 1, gpu: true}. Each runs once, on a cluster of its own.
jobs: {}

networkPolicy:
  enabled: true
  operatorNamespace: "" # KubeRay's. By default, its pods are let in from any namespace.
  monitoringNamespace: monitoring

monitoring:
  enabled: false # It needs the Prometheus operator.
  labels: {}
  lagSeconds: 60
