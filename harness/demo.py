"""`make demo`: an install on an empty sandbox, then the adoption of one that was made by hand."""

import sys
import tempfile
from pathlib import Path

from harness import story
from harness.project import CommandError, Project, fresh_project
from harness.source import NOTICE, find_source
from knative_stack.errors import StackError

_REQUESTS = "custom-columns=DEPLOYMENT:.metadata.name,CPU:.spec.template.spec.containers[0].resources.requests.cpu"


def heading(text: str) -> None:
    print(f"\n\n━━ {text}", flush=True)


def install(project: Project) -> None:
    project.configure(story.DECLARED)
    project.echo = True
    heading("1. Preview an install with six lower CPU requests, a ClusterIP gateway and a pinned Envoy")
    project.pulumi("preview", "--suppress-outputs")
    heading("2. Install, and read the six requests from the cluster")
    project.pulumi("up", "--yes")
    project.kubectl("get", "deployments", "--all-namespaces", "-o", _REQUESTS)
    heading("3. Preview again")
    project.pulumi("preview", "--expect-no-changes")


def adopt(project: Project) -> None:
    heading("4. On a second sandbox, kubectl installs Knative and patches it by hand. Capture that")
    story.install_by_hand(project)
    approval = (
        f"  knative-stack:approval:\n    required: true\n    approvers: {{founder: {project.new_key('founder')}}}\n"
    )
    project.echo = True
    project.write(project.cli("capture", "--context", "sandbox") + approval)
    heading("5. Require approval, approve the adoption, and make it. No pod restarts")
    project.cli("approve", "--key", "founder", "--yes")
    project.pulumi("up", "--yes")
    project.cli("verify", "--wait", "60")
    heading("6. Someone puts the activator back to 300m. Without an approval, `up` is refused")
    story.set_request(project, "activator", "300m")
    project.pulumi("up", "--yes", fails=True)
    heading("7. With one, it goes through")
    project.cli("approve", "--key", "founder", "--yes")
    project.pulumi("up", "--yes")
    project.cli("verify", "--wait", "60")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="knative-stack-demo-") as scratch:
        source = find_source(Path(scratch))
        notice = (
            f"This run uses the real Knative {source.version}. No container runs in the sandbox."
            if source.is_real
            else NOTICE
        )
        print(notice, flush=True)
        for part in (install, adopt):
            with fresh_project(Path(scratch, part.__name__), source, current_pulumi=False) as project:
                part(project)
        print(f"\n{notice}\nThe sandbox is gone again. Next: docs/getting-started.md")


if __name__ == "__main__":
    try:
        main()
    except (StackError, CommandError) as error:
        sys.exit(str(error))
