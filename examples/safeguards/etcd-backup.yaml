# Part of the value of Capstan's variable. See docs/safeguards.md.
upgrade:
  checks:
    - name: etcd-backup
      when: [beforeUpgrade]
      timeout: 15m
      job:
        onNode: true
        image: registry.k8s.io/etcd:3.6.5-0 # the image that your etcd runs
        command: [etcdctl]
        args:
          - --endpoints=https://127.0.0.1:2379
          - --cacert=/host/etc/kubernetes/pki/etcd/ca.crt
          - --cert=/host/etc/kubernetes/pki/etcd/healthcheck-client.crt
          - --key=/host/etc/kubernetes/pki/etcd/healthcheck-client.key
          - snapshot
          - save
          - /host/var/lib/etcd-before-upgrade.db
