# From the top of the repository: docker build -f docker/Dockerfile -t wattkeep .

# The full image has a compiler, for the dependencies that have no wheel on some machines.
FROM python:3.11-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/wattkeep \
    && python -m pip --python /opt/wattkeep/bin/python install --no-cache-dir . \
    && mkdir -p /var/lib/wattkeep/keys

FROM python:3.11-slim-bookworm
COPY --from=build /opt/wattkeep /opt/wattkeep
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=10001:10001 /var/lib/wattkeep /var/lib/wattkeep
ENV PATH=/opt/wattkeep/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/wattkeep
ENTRYPOINT ["wattkeep"]
CMD ["--help"]
