# BASE is any image with Python 3.11 or later, pip and a shell.
ARG BASE=python:3.13-slim

FROM ${BASE} AS dependencies
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *(each for extra in ('cel', 'cnpg') for each in project['optional-dependencies'][extra]), sep='\n')" > requirements.txt \
 && python -m venv --without-pip /opt/podgraft \
 && python -m pip --python /opt/podgraft/bin/python install --no-cache-dir -c constraints.txt -r requirements.txt

FROM ${BASE} AS package
WORKDIR /source
RUN python -m venv --without-pip /opt/podgraft
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m pip --python /opt/podgraft/bin/python install --no-cache-dir --no-deps .

FROM ${BASE} AS installed
ENV PATH=/opt/podgraft/bin:${PATH}
# A layer of their own, so that a new release of podgraft is a small pull.
COPY --from=dependencies /opt/podgraft /opt/podgraft
# The base has no bytecode for the standard library, and a pod cannot write any: the imports leave it here.
RUN python -c "import argparse, asyncio, boto3, grpc, httpx2, uvicorn, yaml"
COPY --from=package /opt/podgraft /opt/podgraft

FROM ${BASE} AS barman
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# Without its own list of dependencies, in which psycopg2 would need a compiler.
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['dependency-groups']['barman'], sep='\n')" > requirements.txt \
 && python -m venv --without-pip /opt/barman \
 && grep -v '^barman' requirements.txt > needs.txt \
 && python -m pip --python /opt/barman/bin/python install --no-cache-dir -c constraints.txt -r needs.txt \
 && python -m pip --python /opt/barman/bin/python install --no-cache-dir --no-deps -r requirements.txt \
 && mkdir -p /commands /licenses/barman \
 && ln -s /opt/barman/bin/barman-cloud-* /commands/ \
 && find /opt/barman/lib/*/site-packages/barman-*.dist-info -name LICENSE -exec cp {} /licenses/barman/ \; \
 && echo "barman is under the GPL, version 3. Its Python source is in /opt/barman, and at https://github.com/EnterpriseDB/barman" > /licenses/barman/SOURCE

FROM ${BASE} AS wal-g
ARG WAL_G_VERSION=v3.0.8
ARG WAL_G_PROJECT=https://github.com/wal-g/wal-g
WORKDIR /licenses/wal-g
RUN program="wal-g-pg-22.04-$(uname -m | sed s/x86_64/amd64/)" \
 && python -c "import sys, urllib.request; [urllib.request.urlretrieve(url, url.split('/')[-1]) for url in sys.argv[1:]]" \
    "$WAL_G_PROJECT/releases/download/$WAL_G_VERSION/$program" \
    "$WAL_G_PROJECT/releases/download/$WAL_G_VERSION/$program.sha256" \
    "$WAL_G_PROJECT/raw/$WAL_G_VERSION/LICENSE.md" \
 && sha256sum -c "$program.sha256" && chmod 755 "$program" && mv "$program" /wal-g \
 && echo "WAL-G is under the Apache License 2.0, and its LZO support under the GPL, version 3 or later (see ../barman/LICENSE). Source: $WAL_G_PROJECT/tree/$WAL_G_VERSION" > SOURCE

# The CloudNativePG sidecar, for those who use only the barman engine.
FROM installed AS sidecar-barman
COPY --from=barman /opt/barman /opt/barman
COPY --from=barman /commands /usr/local/bin
COPY --from=barman /licenses /licenses
COPY LICENSE /licenses/podgraft/
# As above, this also leaves the standard library's bytecode.
RUN barman-cloud-backup --version && barman-cloud-restore --version
LABEL org.opencontainers.image.title=podgraft-sidecar org.opencontainers.image.licenses="Apache-2.0 AND GPL-3.0-only"
# CloudNativePG's default. The pod's own user counts.
USER 26:26
ENTRYPOINT ["podgraft"]

# The CloudNativePG sidecar with both engines.
FROM sidecar-barman AS sidecar
COPY --from=wal-g /wal-g /usr/local/bin/
COPY --from=wal-g /licenses /licenses
RUN wal-g --version

FROM installed AS podgraft
LABEL org.opencontainers.image.title=podgraft org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532
ENTRYPOINT ["podgraft"]
