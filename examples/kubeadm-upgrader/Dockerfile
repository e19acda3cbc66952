# One image per Kubernetes version, tagged with it:
#
#   docker build --build-arg VERSION=v1.34.0 --tag registry.example.com/kubeadm-upgrader:v1.34.0 .
#
# The binaries are fetched here, so that a node needs nothing but its registry.
FROM alpine:3.22
ARG VERSION
ARG TARGETARCH

WORKDIR /opt/kubernetes
RUN set -eu; \
    for program in kubeadm kubelet kubectl; do \
        url="https://dl.k8s.io/release/${VERSION:?give --build-arg VERSION}/bin/linux/${TARGETARCH:-amd64}/$program"; \
        wget -q "$url"; \
        echo "$(wget -qO- "$url.sha256")  $program" | sha256sum -c; \
        chmod 0755 "$program"; \
    done

COPY upgrade.sh /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/upgrade.sh"]
