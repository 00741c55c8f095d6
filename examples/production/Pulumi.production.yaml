# Pulumi.yaml has the shared settings. `pulumi config set --secret` adds three Secrets here, as docs/production.md shows:
# shop/db, shop/shop-tls, and kourier-system/wildcard with a certificate for *.shop.apps.example.com.
config:
  knative-stack:cluster:
    context: production
  knative-stack:configMaps:
    config-domain: {apps.example.com: ""}
  knative-stack:domains:
    shop.example.org: {service: shop/web, tlsSecret: shop-tls}
