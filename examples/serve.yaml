# The fleet as a Ray Serve config, for `serve run` or `serve deploy`. The arguments are WAT's settings.
# Every node needs WAT_ADMIN_TOKEN, WAT_S3_ACCESS_KEY and WAT_S3_SECRET_KEY in its environment.
proxy_location: Disabled
applications:
  - name: wat
    route_prefix: null
    import_path: wat_services.fleet.application:build
    args:
      kafka: kafka.example:9093
      s3_url: https://s3.example/wat
      listen: 0.0.0.0:7350
      tls_cert: /etc/wat/tls.crt
      tls_key: /etc/wat/tls.key
    deployments: # Changing a count here restarts nothing else.
      - name: Keeper
        num_replicas: 2
