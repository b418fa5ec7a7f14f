# Every user's list, from the published model and the inputs so far.
apiVersion: batch/v1
kind: CronJob
metadata: {name: ra-ngcf-score}
spec:
  schedule: 0 3 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 72000  # so that a job that hangs does not block the next night
      template:
        metadata: {labels: {app: ra-ngcf}}
        spec:
          serviceAccountName: ra-ngcf
          restartPolicy: Never
          volumes: [{name: config, configMap: {name: ra-ngcf}}]
          containers:
            - name: driver
              image: ra-ngcf
              command: [ra-ngcf, score, --config, /config/config.yaml]
              env: [{name: SPARK_LOCAL_HOSTNAME, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
              volumeMounts: [{name: config, mountPath: /config}]
              resources: {requests: {cpu: "2", memory: 12Gi}}
