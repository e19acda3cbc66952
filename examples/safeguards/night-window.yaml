# Part of the value of Capstan's variable. See docs/safeguards.md.
upgrade:
  windows:
    - days: [Fri, Sat]
      start: "22:00"
      duration: 6h
      timeZone: Europe/Berlin
