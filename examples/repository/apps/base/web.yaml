apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: web
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/min-scale: "1"
    spec:
      containers:
        - name: web
          image: dev.local/shop  # Put your own repository here. Each overlay gives the tag.
          envFrom:
            - configMapRef: {name: settings}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
