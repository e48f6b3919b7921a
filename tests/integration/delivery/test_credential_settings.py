"""Credentials on the page, on the command line and in a file, and the warnings about a certificate."""

import json
from datetime import timedelta

import pytest
import yaml

from tests.support.incidents import click
from tests.support.pages import error_beside, text_of
from tests.support.tls import as_pem, issued
from webapp.monitoring.incidents.lifecycle import review_incidents
from webapp.queries.destinations import destination_named

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

URL = "https://127.0.0.1:9/crm"
OAUTH2 = {
    "type": "oauth2",
    "token_url": "https://127.0.0.1:9/token",
    "client_id": "app",
    "client_secret": "secret-of-the-client",
}


@pytest.fixture
def stored(app):
    def stored():
        with app.app_context():
            destination = destination_named("crm")
            return destination.auth, destination.certificate and destination.certificate.subject

    return stored


def test_the_form_sets_keeps_and_removes_them(client, stored):
    typed = {"url": URL, **{f"auth.{name}": value for name, value in OAUTH2.items()}}
    blank = typed | {"auth.client_secret": "", "client_certificate": ""}
    refused = client.post("/new-destination", data=blank | {"name": "crm"})
    assert error_beside(refused, "auth.client_secret") == "Is required."
    pem = as_pem(*issued("casehook")).replace("\n", "\r\n")
    client.post("/new-destination", data=typed | {"name": "crm", "client_certificate": pem})
    page = client.get("/destinations/crm/edit").text
    assert OAUTH2["token_url"] in page
    assert OAUTH2["client_secret"] not in page
    assert "PRIVATE KEY" not in page

    def save(fields):
        return text_of(client.post("/destinations/crm/edit", data=blank | fields, follow_redirects=True))

    assert "Authentication OAuth2 client credentials Client certificate CN=casehook" in save(
        {"auth.scope": "a"}
    )
    assert stored() == (OAUTH2 | {"scope": "a"}, "CN=casehook")
    assert "removed the authentication and the client certificate." in save({"url": "https://127.0.0.1:7"})
    assert stored() == (None, None)
    save(typed | {"client_certificate": pem})
    assert "Casehook removed" not in save({"auth.type": "none", "remove_client_certificate": "true"})
    assert stored() == (None, None)


def test_a_command_warns_when_a_move_removes_them(cli, stored):
    cli("destination", "add", "crm", URL, "--auth", "-", input=json.dumps(OAUTH2))

    assert "removed" not in cli("destination", "set", "crm", f"url={URL}/2").stderr
    assert "removed the authentication." in cli("destination", "set", "crm", "url=https://127.0.0.1:7").stderr
    assert stored() == (None, None)


def test_commands_and_a_file_set_them_and_print_no_secret(cli, stored, tmp_path):
    def run(*arguments, **options):
        result = cli(*arguments, **options)
        assert result.exit_code == 0, result.output
        assert "secret-of" not in result.output
        assert "PRIVATE KEY" not in result.output
        return result.stdout

    pem, file = tmp_path / "crm.pem", tmp_path / "casehook.yml"
    pem.write_text(as_pem(*issued("casehook")))
    run(
        "destination", "add", "crm", URL, "--auth", "-", "--client-certificate", pem, input=json.dumps(OAUTH2)
    )
    assert stored() == (OAUTH2, "CN=casehook")
    file.write_text(run("config", "export"))
    entry = yaml.safe_load(file.read_text())["destinations"]["crm"]
    assert entry["auth"] == OAUTH2 | {"client_secret": "${CRM_AUTH_CLIENT_SECRET}"}

    basic = {"type": "basic", "username": "casehook"}
    changes = f"auth={json.dumps(basic)}", "auth.password=-", "client_certificate="
    run("destination", "set", "crm", *changes, input="secret-of-basic\n")
    assert stored() == (basic | {"password": "secret-of-basic"}, None)

    variables = {
        "CRM_SECRET": "whsec_" + "c" * 32,
        "CRM_AUTH_CLIENT_SECRET": OAUTH2["client_secret"],
        "CRM_CLIENT_CERTIFICATE_FILE": str(pem),
    }
    run("config", "apply", file, env=variables)
    run("config", "apply", file, "--check", env=variables)
    assert stored() == (OAUTH2, "CN=casehook")
    for changed, expected in [
        ({"url": f"{URL}/2"}, (OAUTH2, "CN=casehook")),
        ({"url": "https://127.0.0.1:7", "auth": entry["auth"]}, (OAUTH2, None)),
        ({"url": "https://127.0.0.1:7", "auth": None}, (None, None)),
    ]:
        file.write_text(yaml.safe_dump({"version": 1, "destinations": {"crm": changed}}))
        run("config", "apply", file, env=variables)
        assert stored() == expected


def test_an_expiring_certificate_is_reported_until_it_is_replaced(app, api, sign_in, skip_ahead):
    def incidents(days_later):
        skip_ahead(timedelta(days=days_later))
        with app.app_context():
            review_incidents()
        return api.items("/incidents", status="open")

    api.post(
        "/destinations", {"name": "crm", "url": URL, "client_certificate": as_pem(*issued("a", days=31))}
    )
    assert incidents(0) == []
    (incident,) = incidents(2)
    assert (incident["kind"], incident["severity"]) == ("certificate_expiring", "warning")
    assert 'id="credentials"' in click(sign_in(), incident, "Replace the certificate").text
    api.post(f"/incidents/{incident['id']}/resolve")
    assert incidents(20) == []
    assert incidents(3)[0]["severity"] == "critical"
    (incident,) = incidents(7)
    assert incident["summary"].startswith("The client certificate of crm expired on")

    api.patch("/destinations/crm", {"client_certificate": as_pem(*issued("b"))})
    assert incidents(0) == []
    assert api.get(f"/incidents/{incident['id']}")["resolution"] == "recovered"


def test_the_page_warns_of_an_expiring_certificate(api, client):
    api.post("/destinations", {"name": "crm", "url": URL})
    for days, words in [(90, None), (9, "expires on"), (-1, "expired on")]:
        api.patch("/destinations/crm", {"client_certificate": as_pem(*issued("a", days=days))})
        page = text_of(client.get("/destinations/crm"))
        assert f"The client certificate {words}" in page if words else "Replace the certificate" not in page
