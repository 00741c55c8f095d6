{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: correct-horse}}
---
{apiVersion: v1, kind: Secret, metadata: {name: mirror, namespace: knative-serving}}
---
{apiVersion: v1, kind: Secret, metadata: {name: mirror, namespace: kourier-system}}
---
{apiVersion: v1, kind: Secret, metadata: {name: mirror, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: registry-ca, namespace: knative-serving}, data: {ca.crt: none}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: knative}, value: 1000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open, namespace: shop}
spec: {podSelector: {}, ingress: [{}]}
