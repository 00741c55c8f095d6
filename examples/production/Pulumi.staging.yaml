# Pulumi.yaml has the shared settings. `pulumi config set --secret` adds two Secrets here, as docs/production.md shows:
# shop/db, and kourier-system/wildcard with a certificate for *.shop.staging.example.com, which covers the domain too.
config:
  knative-stack:cluster:
    context: staging
  knative-stack:configMaps:
    config-domain: {staging.example.com: ""}
  knative-stack:domains:
    www.shop.staging.example.com: {service: shop/web}
