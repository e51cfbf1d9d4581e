# The training Job, with its games streamed from the Hugging Face Hub and no data volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../train
patches:
  - path: job.yaml
