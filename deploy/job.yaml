# The controller inside the cluster, under rbac.yaml. The report is the Job's log, and a fault fails the Job.
apiVersion: batch/v1
kind: Job
metadata:
  name: railcheck
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      serviceAccountName: railcheck
      restartPolicy: Never
      containers:
        - name: railcheck
          image: railcheck:0.1.0 # built from the Containerfile
          # Add --for=nixl, or the libraries that you use, to fail on a pod that has no RDMA device at all.
          command: [railcheck, check, --label, llm-d.ai/role]
          resources:
            requests: {cpu: 500m, memory: 1536Mi} # about 20 MB for each of 64 kubectl streams
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
