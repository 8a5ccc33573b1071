repo:
  namespace: smitap
  api: v2.0
