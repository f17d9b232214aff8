approvals:
  # With `smart`, a model would answer in your place.
  mode: manual
security:
  allow_lazy_installs: false
