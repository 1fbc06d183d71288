repo:
  namespace: hprun
  api: v2.0
