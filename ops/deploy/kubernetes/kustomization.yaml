# Set your image and your brokers here and in labelsieve.toml, then: kubectl apply -k ops/deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: labelsieve
    newName: registry.example.com/labelsieve
    newTag: 0.1.0
configMapGenerator:
  - name: labelsieve
    files: [labelsieve.toml]
