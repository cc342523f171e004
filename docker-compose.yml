# Needs DLDMF_API_KEY and REDIS_PASSWORD, in the environment or in a file named .env.
x-dldmf: &dldmf
  image: dldmf:cpu
  build: { context: ., dockerfile: docker/Dockerfile }
  environment: &environment
    DLDMF_REDIS: redis://:${REDIS_PASSWORD:?choose one of letters and digits}@redis:6379/0
  volumes: [store:/store]
  networks: [queue]
  init: true
  restart: unless-stopped
  stop_grace_period: 70s

x-api: &api
  environment:
    <<: *environment
    DLDMF_API_KEY: ${DLDMF_API_KEY:?choose one of at least 8 characters}
  networks: [default, queue]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]

x-gpu: &gpu
  profiles: [gpu]
  image: dldmf:cuda
  build: { context: ., dockerfile: docker/Dockerfile, args: { TORCH: cu130 } }
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  api:
    <<: [*api, *dldmf]
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *dldmf
    command: [worker]
  api-gpu:
    <<: [*gpu, *api, *dldmf]
    command: [serve, --device, cuda]
    ports: ["127.0.0.1:8001:8000"]
  worker-gpu:
    <<: [*gpu, *dldmf]
    command: [worker, --device, cuda]
  redis:
    image: redis:7-alpine
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    networks: [queue]
    restart: unless-stopped

networks:
  queue: { internal: true }

volumes:
  store:
