"""The engine spread over Kafka, Ray and S3."""
