# The scheduler extender. It needs a token, which scheduler-config.yaml gives the scheduler too:
#   kubectl -n wattkeep create secret generic extender --from-literal=token=$(openssl rand -hex 16)
apiVersion: apps/v1
kind: Deployment
metadata: {name: extender, namespace: wattkeep}
spec:
  # It keeps count of the room that it has promised, which a second would not know.
  replicas: 1
  selector:
    matchLabels: {app: wattkeep-extender}
  template:
    metadata:
      labels: {app: wattkeep-extender}
    spec:
      serviceAccountName: extender
      tolerations:
        - {key: wattkeep/no-room, operator: Exists}
      containers:
        - name: wattkeep
          image: wattkeep
          args: [schedule, serve, --config, /etc/wattkeep/deployment.yaml, --listen, "0.0.0.0:8766"]
          env:
            - name: WATTKEEP_EXTENDER_TOKEN
              valueFrom:
                secretKeyRef: {name: extender, key: token}
          livenessProbe:
            httpGet: {path: /healthz, port: 8766}
            initialDelaySeconds: 30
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
apiVersion: v1
kind: Service
metadata: {name: extender, namespace: wattkeep}
spec:
  selector: {app: wattkeep-extender}
  ports:
    - {port: 8766}
