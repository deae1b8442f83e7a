# Build from the project's root; docs/kubernetes.md gives the command.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/epcc
# PyPI's torch brings gigabytes of CUDA. Asking for +cpu makes the build fail instead when no index has the CPU build.
ARG TORCH_INDEX
RUN /opt/epcc/bin/pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch==2.13.0+cpu
COPY . /source
RUN /opt/epcc/bin/pip install --no-cache-dir '/source[kubernetes,train]'

FROM ${BASE}
COPY --from=build /opt/epcc /opt/epcc
# torch asks for the user's name, and libraries keep caches in its home.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp epcc
ENV PATH=/opt/epcc/bin:$PATH HOME=/tmp
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 50051 9464
ENTRYPOINT ["epcc"]
CMD ["serve", "--help"]
