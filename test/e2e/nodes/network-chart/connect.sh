#!/bin/sh
# Gives this node's pods a bridge, and routes to the other nodes' pods. Node 10.N.0.K has the pods 10.N.K.0/24.
set -eu
network=${NODE_ADDRESS:?}
network=${network%.*.*}
own=${NODE_ADDRESS##*.}

for node in $(seq 11 20); do
    [ "$node" = "$own" ] || ip route replace "$network.$node.0/24" via "$network.0.$node"
done

cat >/cni/.new <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
    "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true, "ipMasq": true,
    "ipam": {"type": "host-local", "subnet": "$network.$own.0/24", "dataDir": "/run/cni-addresses"}}]}
END
mv /cni/.new /cni/10-pods.conflist

trap exit TERM
touch /tmp/connected
sleep inf &
wait
