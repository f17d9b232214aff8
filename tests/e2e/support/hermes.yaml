model:
  provider: custom
  default: scripted
  base_url: http://127.0.0.1:PORT/v1
  api_key: made-up
security:
  tirith_enabled: false
  allow_lazy_installs: false
model_catalog:
  enabled: false
