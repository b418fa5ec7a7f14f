# A stage a Job. Each takes the latest complete build or model, so create one when the one before it has finished.
apiVersion: batch/v1
kind: Job
metadata: {generateName: ra-ngcf-build-graph-, labels: {stage: build-graph}}
spec:
  ttlSecondsAfterFinished: 604800
  template:
    metadata: {labels: {app: ra-ngcf}}
    spec:
      serviceAccountName: ra-ngcf
      restartPolicy: Never
      volumes: [{name: config, configMap: {name: ra-ngcf}}]
      containers:
        - name: driver
          image: ra-ngcf
          command: [ra-ngcf, build-graph, --config, /config/config.yaml]
          env: [{name: SPARK_LOCAL_HOSTNAME, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          volumeMounts: [{name: config, mountPath: /config}]
          resources: {requests: {cpu: "2", memory: 12Gi}}
---
# Horovod, on one node's GPUs. A pod that is evicted resumes from the last checkpoint.
apiVersion: batch/v1
kind: Job
metadata: {generateName: ra-ngcf-train-, labels: {stage: train}}
spec:
  ttlSecondsAfterFinished: 604800
  template:
    metadata: {labels: {app: ra-ngcf}}
    spec:
      serviceAccountName: ra-ngcf
      restartPolicy: Never
      volumes: [{name: config, configMap: {name: ra-ngcf}}, {name: shm, emptyDir: {medium: Memory}}]
      containers:
        - name: horovod
          image: ra-ngcf:gpu
          command: [ra-ngcf, train, --workers, "4", --config, /config/config.yaml]
          volumeMounts: [{name: config, mountPath: /config}, {name: shm, mountPath: /dev/shm}]  # NCCL's
          resources: {requests: {cpu: "8", memory: 48Gi}, limits: {nvidia.com/gpu: 4}}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: ra-ngcf-build-item-models-, labels: {stage: build-item-models}}
spec:
  ttlSecondsAfterFinished: 604800
  template:
    metadata: {labels: {app: ra-ngcf}}
    spec:
      serviceAccountName: ra-ngcf
      restartPolicy: Never
      volumes: [{name: config, configMap: {name: ra-ngcf}}]
      containers:
        - name: driver
          image: ra-ngcf
          command: [ra-ngcf, build-item-models, --config, /config/config.yaml]
          env: [{name: SPARK_LOCAL_HOSTNAME, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          volumeMounts: [{name: config, mountPath: /config}]
          resources: {requests: {cpu: "2", memory: 12Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: ra-ngcf-evaluate-, labels: {stage: evaluate}}
spec:
  ttlSecondsAfterFinished: 604800
  backoffLimit: 0  # a model that is refused would only be refused again
  template:
    metadata: {labels: {app: ra-ngcf}}
    spec:
      serviceAccountName: ra-ngcf
      restartPolicy: Never
      volumes: [{name: config, configMap: {name: ra-ngcf}}]
      containers:
        - name: evaluate
          image: ra-ngcf
          command: [ra-ngcf, evaluate, --config, /config/config.yaml]
          volumeMounts: [{name: config, mountPath: /config}]
          resources: {requests: {cpu: "8", memory: 24Gi}}
