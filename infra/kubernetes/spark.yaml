# The settings, and a Spark standalone cluster. Credentials come from the service account's cloud role.
apiVersion: v1
kind: ServiceAccount
metadata: {name: ra-ngcf}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ra-ngcf}
data:
  config.yaml: |
    lake: s3a://BUCKET/lake
    interactions: {path: s3a://BUCKET/visits/}
    items: {path: s3a://BUCKET/shops.csv}
    spark: {master: "spark://ra-ngcf-spark:7077", memory: 8g, conf: {spark.executor.memory: 8g}}
---
apiVersion: v1
kind: Service
metadata: {name: ra-ngcf-spark}
spec:
  selector: {app: ra-ngcf, role: master}
  ports: [{port: 7077}]
---
# Spark runs whatever reaches it, so only these pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ra-ngcf}
spec:
  podSelector: {matchLabels: {app: ra-ngcf}}
  ingress: [{from: [{podSelector: {matchLabels: {app: ra-ngcf}}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ra-ngcf-master}
spec:
  selector: {matchLabels: {app: ra-ngcf, role: master}}
  template:
    metadata: {labels: {app: ra-ngcf, role: master}}
    spec:
      containers:
        - name: master
          image: ra-ngcf
          command: [spark-class, org.apache.spark.deploy.master.Master, --host, $(POD_IP)]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SPARK_MASTER_OPTS, value: -Dspark.master.rest.enabled=false}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ra-ngcf-workers}
spec:
  replicas: 4
  selector: {matchLabels: {app: ra-ngcf, role: worker}}
  template:
    metadata: {labels: {app: ra-ngcf, role: worker}}
    spec:
      serviceAccountName: ra-ngcf
      containers:
        - name: worker
          image: ra-ngcf
          command: [spark-class, org.apache.spark.deploy.worker.Worker, "spark://ra-ngcf-spark:7077"]
          args: [--host, $(POD_IP), --cores, "4", --memory, 8g, --work-dir, /tmp/work]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SPARK_WORKER_OPTS, value: -Dspark.worker.cleanup.enabled=true}
          resources: {requests: {cpu: "4", memory: 24Gi}}  # the heap, and the Python tasks beside it
