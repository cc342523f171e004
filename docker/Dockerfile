# The CPU image:   docker build -f docker/Dockerfile -t dldmf:cpu .
# The CUDA image:  docker build -f docker/Dockerfile -t dldmf:cuda --build-arg TORCH=cu130 .
# torch's CUDA wheels bring their own libraries, so both need only the host's driver.
FROM python:3.11-slim AS build
ARG TORCH=cpu
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/dldmf \
 && /opt/dldmf/bin/pip install --no-cache-dir --constraint constraints.txt \
    --index-url "https://download.pytorch.org/whl/${TORCH}" torch
COPY . .
RUN /opt/dldmf/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home dldmf && install -d -o dldmf /store
COPY --from=build /opt/dldmf /opt/dldmf
ENV PATH=/opt/dldmf/bin:$PATH DLDMF_STORE=/store DLDMF_HOST=0.0.0.0
USER 10001
VOLUME /store
EXPOSE 8000
ENTRYPOINT ["dldmf"]
CMD ["serve"]
