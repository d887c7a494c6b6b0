# One GPU of 24 GB or more, shared by the encoder and Qwen2.5-VL-7B. An upgrade needs a second one for a while.
trial: {enabled: true}
workers:
  gpu: {minPods: 1, maxPods: 1}
