apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelsieve
  labels:
    app.kubernetes.io/name: labelsieve
spec:
  # Every replica scores, and they elect one learner. All state is in Kafka, so there is no volume to keep.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: labelsieve
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labelsieve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: labelsieve
      containers:
        - name: labelsieve
          image: labelsieve
          args: [run, --config, /etc/labelsieve/labelsieve.toml]
          env:
            - name: LABELSIEVE_KAFKA__SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: labelsieve-kafka, key: username}
            - name: LABELSIEVE_KAFKA__SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: labelsieve-kafka, key: password}
            - name: LABELSIEVE_HTTP__TOKEN
              valueFrom:
                secretKeyRef: {name: labelsieve-http, key: token, optional: true}
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/labelsieve, readOnly: true}
            - {name: kafka-authority, mountPath: /etc/kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap:
            name: labelsieve
        - name: kafka-authority
          secret:
            secretName: labelsieve-kafka
            optional: true
            items:
              - {key: ca.crt, path: ca.crt}
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
