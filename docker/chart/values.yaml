# The image that you built from docker/Dockerfile, and pushed.
image: ""
imagePullSecrets: []
# For MSK's IAM: an account that has the role.
serviceAccountName: ""

# The pipeline file. With a kafka section, the chart runs workers, a dashboard and, if there is a
# notify section, two notifiers. Otherwise it runs `streamgen watch`.
pipeline: {}

# The name of a Secret whose keys are environment variables. It needs STREAMGEN_DASHBOARD_TOKEN,
# and may have others, such as STREAMGEN_KAFKA__SASL__PASSWORD.
secret: ""
# The name of a Secret whose keys are files, such as certificates. They appear in /etc/streamgen/files.
files: ""

# How many series (keys times numeric fields) the pipeline has. Requests of memory follow from it.
series: 10000
workers: 2
allowCommands: false

# For `watch`. It holds the models, and up to store.gigabytes of results.
volume:
  size: 5Gi
  storageClassName: ""
