# Build it from scripts/packaging/Dockerfile, and push it to a registry that the nodes can reach.
image: lograil:0.1.0
imagePullSecrets: []

# Where the logs go, as in the `outputs` of a config. Give each a name, so that its target can change.
outputs:
  - name: collector
    to: otlp=http://collector:4318

# Further keys of the pipeline that reads the pods' logs, such as `redact`, `rate_limit` or `pod_annotations`.
pipeline: {}

# Ship the node's journal too, or only these units of it.
journal:
  enabled: false
  units: []

# Under cri-dockerd, each pod's log is a link into this directory.
dockerDirectory: /var/lib/docker/containers

# Each node keeps its checkpoints here. A second release needs another.
stateDirectory: /var/lib/lograil

# For secrets, which `outputs` can name as '@env:NAME'.
env: []

resources:
  requests: {cpu: 20m, memory: 32Mi}
  limits: {memory: 128Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: ''
