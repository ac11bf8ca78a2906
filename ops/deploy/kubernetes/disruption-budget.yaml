apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: labelsieve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: labelsieve
