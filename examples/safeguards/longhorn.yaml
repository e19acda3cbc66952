# Part of the value of Capstan's variable. It needs longhorn-access.yaml. See docs/safeguards.md.
upgrade:
  checks:
    - name: longhorn
      when: [beforeMachine]
      timeout: 2h
      job:
        image: registry.example.com/kubectl:1 # any image with sh, grep and kubectl
        serviceAccountName: longhorn-check
        command: [sh, -c]
        args:
          - |
            while sleep 10; do
              volumes=$(kubectl -n longhorn-system get volumes.longhorn.io --no-headers \
                -o custom-columns=:.metadata.name,:.status.state,:.status.robustness) || continue
              echo "$volumes" | grep -vE ' attached +healthy$| detached +unknown$|^$' || exit 0
            done
