# Makes the workers those of python/Dockerfile, which also play your own families.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: worker
        namespace: herd
      spec:
        template:
          spec:
            containers:
              - name: herd
                image: herd-python
                args: [--serve]
                # Each checkpoint is a file there for as long as it is loaded.
                volumeMounts:
                  - {name: scratch, mountPath: /tmp}
            volumes:
              - {name: scratch, emptyDir: {}}
