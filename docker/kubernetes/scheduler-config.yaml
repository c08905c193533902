# For kube-scheduler's --config, and not for kubectl. Put in the extender's token. A scheduler on
# the host's network may not resolve the Service's name, and then needs its cluster IP.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
extenders:
  - urlPrefix: http://scheduler:TOKEN@extender.wattkeep.svc:8766
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 10
    nodeCacheCapable: true
    # If wattkeep is down, pods are still scheduled.
    ignorable: true
    httpTimeout: 1s
    # Only pods that ask for these are sent. Leave this out where pods get GPUs by claims or slices.
    managedResources:
      - {name: nvidia.com/gpu}
      - {name: amd.com/gpu}
