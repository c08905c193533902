# The job agent, in shadow. To let it act, add to its args: --enforce, all, --max-gpus, "COUNT".
apiVersion: apps/v1
kind: Deployment
metadata: {name: job-agent, namespace: wattkeep}
spec:
  replicas: 1
  # One that stops undoes everything, so it must be gone before the next begins.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: wattkeep-job-agent}
  template:
    metadata:
      labels: {app: wattkeep-job-agent}
    spec:
      serviceAccountName: job-agent
      terminationGracePeriodSeconds: 75
      tolerations:
        - {key: wattkeep/no-room, operator: Exists}
      containers:
        - name: wattkeep
          image: wattkeep
          args: [schedule, agent, --config, /etc/wattkeep/deployment.yaml]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/wattkeep, readOnly: true}
      volumes:
        - {name: config, configMap: {name: wattkeep}}
---
# Kubernetes lets no taint lapse by itself. This undoes what an agent that is gone has left.
apiVersion: batch/v1
kind: CronJob
metadata: {name: release, namespace: wattkeep}
spec:
  schedule: "*/2 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 110
      template:
        spec:
          serviceAccountName: job-agent
          restartPolicy: Never
          tolerations:
            - {key: wattkeep/no-room, operator: Exists}
          containers:
            - name: wattkeep
              image: wattkeep
              args: [schedule, release, --config, /etc/wattkeep/deployment.yaml, --lapsed]
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/wattkeep, readOnly: true}
          volumes:
            - {name: config, configMap: {name: wattkeep}}
