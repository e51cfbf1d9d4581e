# The one place that says where images come from. Every overlay and Job ends with it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - {name: herd-lite, newName: localhost/herd-lite, newTag: dev}
  - {name: herd-gpu, newName: localhost/herd-gpu, newTag: dev}
  - {name: herd-cpu, newName: localhost/herd-cpu, newTag: dev}
  - {name: herd-cuda, newName: localhost/herd-cuda, newTag: dev}
  - {name: herd-python, newName: localhost/herd-python, newTag: dev}
  - {name: redis, newName: docker.io/library/redis, newTag: 7.2-bookworm}
  - {name: prometheus, newName: quay.io/prometheus/prometheus, newTag: v3.5.0}
  - {name: grafana, newName: docker.io/grafana/grafana, newTag: 11.6.0}
