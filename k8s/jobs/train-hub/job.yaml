apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: herd
spec:
  template:
    spec:
      containers:
        - name: herd
          args:
            - train
            - hf://datasets/Lichess/standard-chess-games/data/year=2025/month=0[1-7]
            - --preset=chessgpt-tiny
            - --set=min_rating=1800
            - --name=m
            - --minutes=30
            - --resume
          env:
            - {name: HERD_HOME, value: /tmp/home}
            # A public set needs none, but the Hub allows more requests with one.
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: hugging-face, key: token, optional: true}
          volumeMounts:
            - {mountPath: /data, $patch: delete}
      volumes:
        - {name: data, $patch: delete}
