# Headless, as each replica has figures of its own and must be scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: labelsieve
  labels:
    app.kubernetes.io/name: labelsieve
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: labelsieve
  ports:
    - name: http
      port: 9464
      targetPort: http
