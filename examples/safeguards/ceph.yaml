# Part of the value of Capstan's variable. See docs/safeguards.md.
upgrade:
  soak: 2m
  checks:
    - name: ceph
      when: [beforeMachine, afterMachine]
      object: {apiVersion: ceph.rook.io/v1, kind: CephCluster, namespace: rook-ceph, name: rook-ceph}
      expect: {path: status.ceph.health, value: HEALTH_OK}
