#!/usr/bin/env bash
# Sends one picture to a stream, then searches it and asks about it.
# Usage: WAT_TOKEN=... examples/grpcurl.sh PICTURE [HOST:PORT]
set -euo pipefail
picture=$1 server=${2:-127.0.0.1:7350}

# grpcurl expands the token itself, which keeps it out of the list of processes.
call() { grpcurl -plaintext -expand-headers -H 'authorization: Bearer ${WAT_TOKEN}' -d @ "$server" "$1"; }

grpcurl -plaintext "$server" list
grpcurl -plaintext "$server" grpc.health.v1.Health/Check

call wat.v1.FrameService/AddFrames <<JSON
{"stream": "example", "pictures": [{"data": "$(base64 <"$picture" | tr -d '\n')"}]}
JSON
call wat.v1.StreamService/ListStreams <<<'{}'
call wat.v1.RetrieverService/Search <<<'{"phrase": "a red van", "streams": ["example"]}'
call wat.v1.ReasonerService/Ask <<<'{"stream": "example", "question": "What is there now?"}'
