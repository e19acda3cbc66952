# Part of the value of Capstan's variable. See docs/safeguards.md.
upgrade:
  checks:
    - name: sign-off
      when: [beforeWorkers]
      approval: {}
