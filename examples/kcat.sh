#!/bin/sh
# Sends one picture to WAT, timed by the broker: kcat.sh HOST:PORT TOPIC STREAM FILE
kcat -P -b "$1" -t "$2" -k "$3" -X partitioner=murmur2_random -X message.max.bytes=4200000 "$4"
