# The GPU agent on every NVIDIA node, in shadow. To let it cap, add to its args:
#   --enforce, all, --max-gpus, "8"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpu-agent, namespace: wattkeep}
spec:
  selector:
    matchLabels: {app: wattkeep-gpu-agent}
  template:
    metadata:
      labels: {app: wattkeep-gpu-agent}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      # Both are set up by NVIDIA's GPU Operator.
      runtimeClassName: nvidia
      nodeSelector: {nvidia.com/gpu.present: "true"}
      # GPUs draw power whatever their node's taints.
      tolerations:
        - {operator: Exists}
      containers:
        - name: wattkeep
          image: wattkeep
          args: [agent, --config, /etc/wattkeep/deployment.yaml, --host, $(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # It sees every GPU, and holds none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          # NVML sets a limit only for root with CAP_SYS_ADMIN.
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
          volumeMounts:
            - {name: config, mountPath: /etc/wattkeep, readOnly: true}
            - {name: locks, mountPath: /run/wattkeep}
            - {name: jobs, mountPath: /run/wattkeep-jobs}
      volumes:
        - {name: config, configMap: {name: wattkeep}}
        - name: locks
          hostPath: {path: /run/wattkeep, type: DirectoryOrCreate}
        - name: jobs
          hostPath: {path: /run/wattkeep-jobs, type: DirectoryOrCreate}
