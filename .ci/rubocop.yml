AllCops:
  NewCops: enable
  SuggestExtensions: false

# Counts each assertion as a branch.
Metrics/AbcSize:
  Enabled: false
