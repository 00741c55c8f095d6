"""examples/production on a test's own cluster, driven as docs/production.md does it."""

import base64
import json
import secrets
import shutil

import yaml

from harness import ROOT
from knative_stack.kube.objects import to_yaml
from tests.certificates import certificate

EXAMPLE = ROOT / "examples" / "production"
DOMAIN = "shop.example.org"
HOST = "web.shop.apps.example.com"
CERTIFICATES = {"kourier-system/wildcard": "*.shop.apps.example.com", "shop/shop-tls": DOMAIN}


class Production:
    """The production stack, with approval required so that there are records. It keeps what each command prints."""

    def __init__(self, project, image=None):
        """`image` takes the place of both of the example's. It answers with $TARGET, which then tells them apart."""
        self.project, self.image, self.printed = project, image, []
        self.password = f"password-{secrets.token_hex(8)}"
        self.confidential = [self.password]
        self.certificates = {}
        self.service_file = project.folder / "apps" / "shop" / "web.yaml"
        shutil.copy(EXAMPLE / "Pulumi.yaml", project.folder)
        shutil.copytree(EXAMPLE / "apps", project.folder / "apps")
        own = yaml.safe_load((EXAMPLE / "Pulumi.production.yaml").read_text())["config"]
        values = {key.removeprefix("knative-stack:"): value for key, value in own.items() if "cluster" not in key}
        project.configure(values, approval={"required": True, "approvers": {"founder": project.new_key("founder")}})
        project.pulumi("config")  # Makes the stack.
        self.set_secret("shop/db", "password", self.password)
        for name in CERTIFICATES:
            self.renew(name)

    def set_secret(self, name, key, value):
        path = f'knative-stack:secrets["{name}"]["{key}"]'
        self.project.run("pulumi", "config", "set", "--secret", "--path", path, stdin=value)

    def renew(self, name):
        """Puts a new certificate into that Secret's config."""
        values = certificate(CERTIFICATES[name])
        for key, text in values.items():
            self.set_secret(name, key, text)
        self.certificates[name] = values["tls.crt"]
        self.confidential += [values["tls.key"].strip(), values["tls.key"].splitlines()[2]]

    def configure(self, **sections):
        """Replaces those sections of the stack file, and leaves its Secrets as they are."""
        file = yaml.safe_load(self.project.stack_file.read_text())
        file["config"] |= {f"knative-stack:{key}": value for key, value in sections.items()}
        self.project.stack_file.write_text(to_yaml(file))

    def release(self, version, *percents):
        """Writes the template of web-v1 or web-v2, and the shares of those two if any are given."""
        service = yaml.safe_load(self.service_file.read_text())
        service["spec"]["template"]["metadata"]["name"] = f"web-v{version}"
        [container] = service["spec"]["template"]["spec"]["containers"]
        container["image"] = self.image or f"dev.local/hello:{version}"
        if self.image:
            container["env"][1:] = [{"name": "TARGET", "value": f"web-v{version}:$(DB_PASSWORD)"}]
        service["spec"].pop("traffic", None)
        if percents:
            service["spec"]["traffic"] = [
                {"revisionName": "web-v1", "percent": percents[0]},
                {"revisionName": "web-v2", "percent": percents[1], "tag": "next"},
            ]
        self.service_file.write_text(to_yaml(service))

    def cli(self, *arguments, expect=0):
        self.printed.append(self.project.cli(*arguments, expect=expect))
        return self.printed[-1]

    def pulumi(self, *arguments):
        self.printed.append(self.project.pulumi(*arguments))
        return self.printed[-1]

    def ship(self):
        """Signs the change and makes it. Returns what `up` printed."""
        self.cli("approve", "--key", "founder", "--yes")
        return self.pulumi("up", "--yes", "--skip-preview", "--diff")

    def outputs(self):
        self.printed.append(self.project.run("pulumi", "stack", "output", "--json").stdout)
        return json.JSONDecoder().raw_decode(self.printed[-1])[0]

    def revisions(self, service="web"):
        selector = f"serving.knative.dev/service={service}"
        return self.project.kubectl(
            "get", "revisions", "-A", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}"
        ).split()

    def leaks(self):
        """Where a password or a private key stands, plain or in base64: in an output, the state or any other file."""
        self.cli("render")
        self.pulumi("stack", "export")
        places = {f"output {number}": text for number, text in enumerate(self.printed)}
        for path in self.project.folder.rglob("*"):
            if path.is_file():
                places[str(path.relative_to(self.project.folder))] = path.read_text(errors="replace")
        assert any(name.startswith("changes/") for name in places), "there is no record to search"
        assert any(name.startswith(".pulumi/") for name in places), "there is no state to search"
        forms = [*self.confidential, *(base64.b64encode(value.encode()).decode()[:-4] for value in self.confidential)]
        return [name for name, text in places.items() if any(form in text for form in forms)]
