apiVersion: v2
name: wat
description: Ask any camera anything, and get an answer with the frames that prove it.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
