# Redis only dispatches, so it keeps nothing on disk.
apiVersion: apps/v1
kind: Deployment
metadata: { name: dldmf-redis }
spec:
  selector: { matchLabels: { app: dldmf-redis } }
  template:
    metadata: { labels: { app: dldmf-redis } }
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:7-alpine
          args: [redis-server, --save, "", --requirepass, $(PASSWORD)]
          env:
            - { name: PASSWORD, valueFrom: { secretKeyRef: { name: dldmf, key: redis-password } } }
          resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 256Mi } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: dldmf-redis }
spec:
  selector: { app: dldmf-redis }
  ports: [{ port: 6379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: dldmf-redis }
spec:
  podSelector: { matchLabels: { app: dldmf-redis } }
  ingress: [{ from: [{ podSelector: { matchLabels: { app: dldmf } } }] }]
