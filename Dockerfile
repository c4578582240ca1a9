# One image for the controller and the agent. BASE is any Debian or Ubuntu with Python 3.11 or later in apt.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3 \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-pip
WORKDIR /src
COPY requirements.txt .
RUN python3 -m venv --without-pip /opt/fencing && pip --python /opt/fencing install --no-deps -r requirements.txt
COPY . .
# Any of: aws gce azure fence-agents
ARG EXTRAS=""
# Large parts that no pod uses are left out: py-rattler fetches the lab's control plane, and we send Kubernetes raw JSON.
RUN set -eu; clouds=""; \
    for extra in $(echo "$EXTRAS" | tr , ' '); do case "$extra" in \
      aws|gce|azure) clouds="$clouds,$extra" ;; \
      fence-agents) ;; \
      *) echo "EXTRAS may hold aws, gce, azure and fence-agents, but not $extra" >&2; exit 1 ;; \
    esac; done; \
    pip --python /opt/fencing install -c requirements.txt -c requirements-cloud.txt ".${clouds:+[${clouds#,}]}"; \
    pip --python /opt/fencing uninstall -y py-rattler; \
    cd /opt/fencing/lib/python3*/site-packages/kubernetes; rm -r aio client/api

FROM runtime
ARG EXTRAS=""
RUN case "$EXTRAS" in *fence-agents*) \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
           fence-agents fence-virt gnutls-bin ipmitool openssh-client python3-kubernetes python3-openshift \
           python3-requests snmp telnet \
      && apt-get clean && rm -rf /var/lib/apt/lists/* ;; \
    esac
COPY --from=build /opt/fencing /opt/fencing
# The environment stays off PATH: the fence agents have a module of their own named `fencing`.
RUN ln -s /opt/fencing/bin/fencing /usr/local/bin/fencing \
 && useradd --uid 65532 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin fencing 2>/dev/null
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/fencing"]
