"""docs/production.md on a cluster whose containers run, with real requests over HTTPS.

The fixture installs the example, and each test can be run alone.
"""

# ruff: noqa: T201  The figures are for docs/testing.md.

import ssl
from collections import Counter

import pytest

from harness.story import DECLARED
from tests.e2e.observe import pods, until
from tests.production import CERTIFICATES, DOMAIN, HOST, Production


@pytest.fixture(scope="module")
def shop(project, image):
    production = Production(project, image)
    production.configure(gateway=DECLARED["gateway"] | {"probe": True})
    production.release(1)
    production.ship()
    return production


def trusted(shop, name, *certificates):
    file = shop.project.folder.parent / f"{name}.pem"
    file.write_text("".join(certificates or shop.certificates.values()))
    return file


def revisions_answering(answers):
    return Counter("web-v2" if "web-v2:" in answer.text else "web-v1" for answer in answers)


def next_answers(load, number):
    start = len(load.answers)
    until(lambda: len(load.answers) >= start + number)
    return load.answers[start : start + number]


def test_the_app_answers_over_https_on_both_hosts_with_the_secret_in_its_environment(shop, gateway):
    for host in (DOMAIN, HOST):
        answer = gateway.get_https(host, trusting=trusted(shop, "current"))
        assert (answer.status, f"web-v1:{shop.password}" in answer.text) == (200, True)
        redirect = gateway.get(host)
        assert (redirect.status, host in redirect.location) == (301, True)
    assert "Warning" not in shop.cli("verify", "--wait", "60")
    shop.pulumi("preview", "--diff", "--expect-no-changes")


def test_a_canary_goes_to_10_to_100_and_back_with_no_failed_request_and_two_revisions(shop, gateway):
    with gateway.load(DOMAIN, per_second=20, trusting=trusted(shop, "current")) as load:
        shop.release(2, 90, 10)
        shop.ship()
        # Envoy draws lots. A true 10% falls outside these bounds less than once in a million times.
        canary = revisions_answering(next_answers(load, 200))
        assert 2 <= canary["web-v2"] <= 50
        for percents, only in (((0, 100), "web-v2"), ((100, 0), "web-v1")):
            shop.release(2, *percents)
            shop.ship()
            assert revisions_answering(next_answers(load, 50)) == {only: 50}
    print(f"\nThe canary: {load}; at 10%, {dict(canary)}")
    assert load.failed == []
    assert shop.revisions() == ["web-v1", "web-v2"]


@pytest.mark.parametrize(("secret", "host"), list(zip(CERTIFICATES, (HOST, DOMAIN), strict=True)))
def test_a_renewed_certificate_is_served_with_no_failed_request_and_no_restart(shop, gateway, secret, host):
    """One at a time, since Kourier watches a domain's Secret, and would read the other one along with it."""
    old, before = shop.certificates[secret], pods(shop.project, "-l", "!serving.knative.dev/service")
    shop.renew(secret)
    new = trusted(shop, "new", shop.certificates[secret])

    def serves_the_new_one():
        try:
            return gateway.get_https(host, trusting=new).status == 200
        except ssl.SSLError:
            return False

    assert not serves_the_new_one()
    with gateway.load(host, trusting=trusted(shop, "both", old, shop.certificates[secret])) as load:
        shop.ship()
        until(serves_the_new_one, seconds=15)
        next_answers(load, 20)
    print(f"\nRenewing {secret}: {load}")
    assert load.failed == []
    assert before.keys() <= pods(shop.project).keys()


def test_no_output_record_or_state_has_a_secrets_value(shop):
    assert shop.leaks() == []
