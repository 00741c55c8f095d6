# Copy to .github/workflows/. It gives a Service under `services` another image, signs that as a delegate, commits the
# record and makes the change. The stack needs the public half of the secret DELEGATE_KEY, signed in by an approver:
#
#   knative-stack:approval:
#     delegates:
#       ci: {key: ssh-ed25519 AAAA…, may: [image, traffic]}
#
# If anything else would change with the image, such as drift on the cluster, `approve` fails and names it. The job
# pushes to main, so a branch protection rule must let it.
name: knative-ship-image

on:
  workflow_dispatch:
    inputs:
      service:
        description: The Service, as namespace/name
        required: true
      image:
        description: Another tag or digest of the same repository
        required: true
      revision:
        description: The new revision's name, if the Service names its revisions

env:
  STACK: prod

permissions:
  contents: write

jobs:
  ship:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: prod
    concurrency: knative-prod
    env:
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      SERVICE: ${{ inputs.service }}
      IMAGE: ${{ inputs.image }}
      REVISION: ${{ inputs.revision }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The newest commit, in case another run pushed while this one waited.
          ref: main
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: pulumi/actions@v6
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt
      - name: Set up the kubeconfig
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG_WRITER }}
        run: |
          printenv KUBECONFIG_TEXT > "$RUNNER_TEMP/kubeconfig"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      - name: Change the image, and sign
        env:
          DELEGATE_KEY: ${{ secrets.DELEGATE_KEY }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          pulumi config set -s "$STACK" --plaintext --path -- "knative-stack:services[\"$SERVICE\"].image" "$IMAGE"
          if [ -n "$REVISION" ]; then
            pulumi config set -s "$STACK" --plaintext --path -- "knative-stack:services[\"$SERVICE\"].revision" "$REVISION"
          fi
          (umask 077 && printenv DELEGATE_KEY > "$RUNNER_TEMP/key")
          .venv/bin/knative-stack approve -s "$STACK" --key "$RUNNER_TEMP/key" --yes \
            --reason "$IMAGE, for $GITHUB_ACTOR in run $GITHUB_RUN_ID"
          rm "$RUNNER_TEMP/key"
      # Before `up`, so that the cluster never has a change whose record is not on main.
      - name: Commit the config and the record
        run: |
          git add "Pulumi.$STACK.yaml" changes
          if ! git diff --cached --quiet; then
            git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
              commit -m "Ship $IMAGE to $SERVICE"
            git push
          fi
      - name: Make the change
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          pulumi up --yes --skip-preview --diff --suppress-outputs -s "$STACK"
          .venv/bin/knative-stack verify -s "$STACK" --wait 120
