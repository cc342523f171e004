# Needs the Secret `dldmf`, with the keys api-key and redis-password. See docs/deployment.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: dldmf-store }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 5Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: dldmf-api }
spec:
  replicas: 2
  selector: { matchLabels: { app: dldmf, role: api } }
  template:
    metadata: { labels: { app: dldmf, role: api } }
    spec:
      enableServiceLinks: false # They would set variables that start with DLDMF_.
      terminationGracePeriodSeconds: 70
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: api
          image: dldmf:cpu
          env:
            - { name: DLDMF_API_KEY, valueFrom: { secretKeyRef: { name: dldmf, key: api-key } } }
            - { name: PASSWORD, valueFrom: { secretKeyRef: { name: dldmf, key: redis-password } } }
            - { name: DLDMF_REDIS, value: "redis://:$(PASSWORD)@dldmf-redis:6379/0" }
          ports: [{ name: http, containerPort: 8000 }]
          livenessProbe: { httpGet: { path: /health/live, port: http }, initialDelaySeconds: 10 }
          readinessProbe: { httpGet: { path: /health/ready, port: http } }
          resources: { requests: { cpu: "1", memory: 512Mi }, limits: { memory: 3Gi } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: store, mountPath: /store }]
      volumes: [{ name: store, persistentVolumeClaim: { claimName: dldmf-store } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: dldmf-worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: dldmf, role: worker } }
  template:
    metadata: { labels: { app: dldmf, role: worker } }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: worker
          image: dldmf:cpu # For a GPU: dldmf:cuda, with nvidia.com/gpu among the limits.
          args: [worker]
          env:
            - { name: PASSWORD, valueFrom: { secretKeyRef: { name: dldmf, key: redis-password } } }
            - { name: DLDMF_REDIS, value: "redis://:$(PASSWORD)@dldmf-redis:6379/0" }
          resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 4Gi } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: store, mountPath: /store }]
      volumes: [{ name: store, persistentVolumeClaim: { claimName: dldmf-store } }]
---
apiVersion: v1
kind: Service
metadata: { name: dldmf }
spec:
  selector: { app: dldmf, role: api }
  ports: [{ port: 8000, targetPort: http }]
