"""A keeper: one member of the consumer group, and the memory of the streams whose partitions it holds."""
