format: 1
change:
  stack: prod
  cluster: uid
  follows: "00000001"
  desired: abc
  version: v1.22.0
  installed: v1.22.0
  approvers:
    before:
      founder: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHyiOwKZP9EFRAmsO0SQOs8sqbOkk9WKz3trcQmtFQo6
    after:
      founder: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHyiOwKZP9EFRAmsO0SQOs8sqbOkk9WKz3trcQmtFQo6
  objects:
  - object: Service/n/gateway
    action: created
    upstream: true
    restarts: null
    fields:
    - path: spec.type
      old: LoadBalancer
      new: ClusterIP
      setBy: ''
      upstream: false
  - object: Deployment/n/activator
    action: changed
    upstream: true
    restarts: 1
    fields:
    - path: weight
      old: 0.1234567
      new: 50m
      setBy: kubectl-set
      upstream: false
  unchanged: 70
notes:
- A note.
approver: founder
signature: |
  -----BEGIN SSH SIGNATURE-----
  U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgfKI7Apk/0QVECaw7RJA6zyyps6
  ST1YrPe2txCa0VCjoAAAANa25hdGl2ZS1zdGFjawAAAAAAAAAGc2hhNTEyAAAAUwAAAAtz
  c2gtZWQyNTUxOQAAAEDcDGKEGsapkhVYS2GPPFHyBqbr49c4jJe5ZOE+bUx9k4am0FIviK
  ldqDjGrUrUKpeJ/5hm/7hKaW+B4OSPK48A
  -----END SSH SIGNATURE-----
