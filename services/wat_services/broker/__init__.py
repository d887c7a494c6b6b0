"""Kafka: the record format, the topics, and sending. Nothing here needs torch or Ray."""
