# Everything in one namespace, on CPUs: about 10 cores and 35 GB. It needs the KubeRay and Strimzi operators.
trial: {enabled: true}
kafka: {partitions: 4}
gateway: {replicas: 1}
keepers: {replicas: 1}
encoders: {gpus: 0}
reasoners: {gpus: 0}
workers:
  gpu: {maxPods: 0}
