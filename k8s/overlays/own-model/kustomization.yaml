# CPU workers that also play a model of your own, with monitoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/own-model
  - ../../components/monitoring
  - ../../components/images
