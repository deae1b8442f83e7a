image:
  repository: epcc
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# The chart needs tlsSecret, and tokensSecret or clientCaSecret, unless insecure is true.
security:
  tlsSecret: "" # with tls.crt and tls.key
  tokensSecret: "" # with tokens.toml, from `epcc token`
  clientCaSecret: "" # with ca.crt, which robots' certificates must come from
  insecure: false

# Where relative bundle names are looked up. With neither url nor claim: the image's pretrained bundles.
models:
  url: "" # of an object store
  claim: "" # a PersistentVolumeClaim, mounted at /models
  credentialsSecret: "" # its keys become environment variables, such as AWS_ACCESS_KEY_ID

# PlanningTask specs by name, such as {pusht: {bundle: pusht}}.
tasks: {}

replicas: 2 # the least, with autoscaling
resources: # the CPU limit sets --workers. Loading a model briefly takes a second process.
  requests: { cpu: 2, memory: 2Gi }
  limits: { cpu: 2, memory: 2Gi }
logLevel: info
extraArgs: []
nodeSelector: {}
tolerations: []
startupSeconds: 300 # allowed for loading every model
drainSeconds: 35 # a stopping pod serves this long, until DNS caches have forgotten it

autoscaling:
  enabled: false # needs an adapter that offers epcc_load as a metric of pods
  maxReplicas: 10
  targetLoad: 0.5 # at most (replicas - 1) / replicas, so that the others can take a lost replica's robots

redis:
  enabled: true
  url: "" # of your own Redis, in place of the chart's. It must hold no password.
  passwordSecret: "" # with the key "password". For the chart's Redis, the default is a generated one.
  image: redis:7.4-alpine
  maxMemory: 128mb
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 256Mi }

monitoring:
  enabled: false # needs the Prometheus Operator's resource definitions
  labels: {} # by which your Prometheus selects monitors and rules
  dashboardLabels: { grafana_dashboard: "1" }

networkPolicy:
  enabled: true
  robots: # peers that may plan; an empty list admits nobody
    - podSelector: {}
  scrapers: # peers that may read the metrics
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  egress: # besides DNS and the chart's Redis. The API server and object stores have no label to select.
    - ports: [{ port: 443 }, { port: 6443 }]

training:
  enabled: false
  bundle: "" # its folder on models.claim. It names the Job too.
  dataClaim: "" # a PersistentVolumeClaim that holds the next three
  taskFile: task.toml
  demos: demos.zarr
  play: play.zarr
  extraArgs: []
  resources:
    requests: { cpu: 2, memory: 8Gi }
    limits: { memory: 8Gi }
