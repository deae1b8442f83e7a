apiVersion: v2
name: epcc
description: A planning service that makes robots faster than their demonstrations
version: 0.1.0
appVersion: 0.1.0
# For the preStop sleep action.
kubeVersion: ">=1.30.0-0"
