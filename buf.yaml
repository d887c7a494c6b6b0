version: v2
modules:
  - path: protos/wat_protos
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
breaking:
  use: [FILE]
