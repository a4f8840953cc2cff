# heapspy beside a service, in one pod. Its image needs only the two files from scripts/build-static:
#   FROM scratch
#   COPY heapspy heapspy-http /
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-service
spec:
  selector:
    matchLabels:
      app: my-service
  template:
    metadata:
      labels:
        app: my-service
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        # For Pyroscope.
        profiles.grafana.com/memory.scrape: "true"
        profiles.grafana.com/memory.port: "9464"
    spec:
      shareProcessNamespace: true
      containers:
        - name: service
          image: my-service:latest
        # A container that exits makes the whole pod unready. With --wait, heapspy stays while the
        # service is not there, and attaches again after its restart.
        - name: heapspy
          image: heapspy:latest
          # The whole cluster can read this port, unless a NetworkPolicy says otherwise.
          # A sidecar cannot read the service's seccomp filter. RuntimeDefault allows all that heapspy
          # needs; compare a profile of your own with the calls that `heapspy doctor` lists.
          command: ["/heapspy", "--name", "my-service", "--wait", "--follow-children",
                    "--trust-seccomp", "--serve", "0.0.0.0:9464"]
          ports:
            - name: heapspy
              containerPort: 9464
          securityContext:
            # Only root keeps a capability that is added.
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              add: ["SYS_PTRACE"]
