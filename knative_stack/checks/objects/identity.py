"""A context is only a name, and may point anywhere."""

from collections.abc import Iterator

from knative_stack.checks.findings import Facts, Finding, Level, refuse


def check_cluster(facts: Facts) -> Iterator[Finding]:
    expected, live = facts.stack.config.cluster.uid, facts.live
    if expected is None:
        yield Finding(
            level=Level.HOLD,
            message=f'cluster.uid is not set, and `up` needs it. Context "{live.context}" reaches {live.uid}.\n'
            f"  If that is the right cluster, add under knative-stack:cluster:\n    uid: {live.uid}",
        )
    elif expected != live.uid:
        yield refuse(
            f'This is another cluster. cluster.uid is {expected}, and context "{live.context}" reaches {live.uid}.\n'
            "  Check the kubeconfig, and any tunnel. If the cluster was rebuilt, change cluster.uid."
        )
