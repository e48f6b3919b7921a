import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
import yaml

from tests.support.callbacks import SECRET, Signed, accessful
from tests.support.configuration import FILE, VARIABLES
from webapp import clock
from webapp.configuration.apply import ApplyConfig, apply_config
from webapp.configuration.sections import SECTIONS
from webapp.configuration.yaml_file import read_config

ONE_SOURCE = "version: 1\nsources:\n  docs:\n    provider: accessful\n"


@pytest.fixture
def apply(cli, tmp_path):
    def run(text=FILE, *options, status=0, **variables):
        (tmp_path / "casehook.yml").write_text(text)
        variables = VARIABLES | variables
        result = cli("config", "apply", tmp_path / "casehook.yml", *options, env=variables)
        assert result.exit_code == status, result.output
        assert [value for value in variables.values() if value and value in result.output] == []
        return result.output.replace(f"{tmp_path}/", "")

    return run


def audit_log(api):
    return [json.loads(line) for line in api.request("GET", "/audit.jsonl").text.splitlines()]


def test_a_file_is_planned_applied_once_and_exported(apply, cli, api):
    untouched = audit_log(api)
    plan = apply(FILE, "--check", status=1)
    assert "+ sources.docs (add)\n+     provider: accessful\n" in plan
    assert "+     headers.Authorization: ${CRM_HEADERS_AUTHORIZATION}\n" in plan
    assert plan.endswith("5 to add, 1 to change. Nothing was changed.\n")
    assert (api.items("/sources"), audit_log(api)) == ([], untouched)

    assert apply().splitlines()[:-1] == plan.splitlines()[:-1]
    assert api.get("/sources/shop")["options"]["states"] == {
        "yes": "completed",
        "no": "failed",
        "1.10": "running",
    }
    assert api.get("/sources/docs")["description"] == "Owned by Büro Süd.\nCosts ${AMOUNT} a month."
    assert api.get("/alert-rules")["digest_at"] == "17:30"
    api.accept(accessful("completed"))
    assert api.one("/deliveries")["destination"] == "crm"
    log = audit_log(api)
    assert [log[0][key] for key in ("action", "subject", "detail")] == [
        "applied",
        "casehook.yml",
        "5 added, 1 changed",
    ]

    exported = cli("config", "export").stdout
    assert [value for value in VARIABLES.values() if value in exported + json.dumps(log)] == []
    assert yaml.safe_load(exported) == api.get("/config")
    for text, options in [(FILE, ()), (exported, ()), (exported, ("--check", "--prune"))]:
        assert apply(text, *options) == "No changes from casehook.yml.\n"
    assert audit_log(api) == log


def test_every_mistake_is_named_with_its_line_and_nothing_is_applied(apply, api):
    text = """\
version: 1
sources:
  good: {provider: github}
  docs:
    provider: accessful
    secret: ${NOT_SET}
    tolerance_secs: 5
    tolerance_seconds: soon
  shop:
    provider: hmac
    options:
      algorithm: md5
      colour: red
  good: {provider: stripe}
destinations:
  crm:
    url: http://127.0.0.1:9/crm
    sources: [docs]
  erp:
    url: http://127.0.0.1:9/erp
    sources: [nobody]
  no-url:
    retry_delays:
      - 5
      - -1
alert_channels:
  on-call:
    url: ${EMPTY}
alerts: {}
"""
    _, *lines = apply(text, status=1, EMPTY="").splitlines()
    expected = [
        "6: sources.docs.secret: the variable NOT_SET is not set",
        "7: sources.docs.tolerance_secs: is not known here",
        "8: sources.docs.tolerance_seconds: Input should be a valid integer",
        "12: sources.shop.options.algorithm: Input should be",
        "13: sources.shop.options.colour: is not known here",
        "14: sources.good: is repeated; it is also on line 3",
        "21: destinations.erp.sources: there is no source named 'nobody'",
        "22: destinations.no-url.url: is required",
        "25: destinations.no-url.retry_delays.1: Input should be greater than or equal to 0",
        "28: alert_channels.on-call.url: the variable EMPTY is empty",
        "29: alerts: is not known here",
    ]
    for line, start in zip(lines, expected, strict=True):
        assert line.startswith(f"casehook.yml:{start}")
    assert "DOCS_SECRET is not set" in apply(status=1, DOCS_SECRET=None)
    assert api.items("/sources") == []


def test_what_is_left_out_takes_its_default_but_secrets_pauses_and_renewals_stay(apply, api):
    apply()
    api.post("/destinations/crm/pause")
    api.post(f"/redeliveries/{api.one('/redeliveries')['id']}/pause")
    api.patch("/sources/docs", {"quota_renews_at": "2031-04-01T00:00:00Z"})
    left_out = ("secret:", "api_key:", "ON_CALL_URL", "ordered:", "headers:", "Authorization:", "cool_down")
    text = "".join(line for line in FILE.splitlines(True) if not any(word in line for word in left_out))
    text = text.replace("0 2 * * *", "0 3 * * *")
    assert apply(text) == (
        "~ destinations.crm (change)\n"
        "-     headers.Authorization: •••\n"
        "-     ordered: true\n"
        "~ redeliveries.nightly (change)\n"
        "-     cron: 0 2 * * *\n"
        "+     cron: 0 3 * * *\n"
        "~ alert_rules (change)\n"
        "-     cool_down_minutes: 5\n"
        "The quota of docs keeps its renewal at 2031-04-01 00:00 UTC, which is later than the file's. "
        "Only its page or the API can move it back.\n"
        "Applied casehook.yml: 3 changed.\n"
    )
    assert (api.get("/destinations/crm")["status"], api.one("/redeliveries")["status"]) == (
        "paused",
        "paused",
    )
    api.accept(accessful("completed"))

    # A key follows its account to another host only if the file gives it.
    api.post("/sources/docs/hold")
    apply(FILE.replace(":9/api", ":10/api").replace("limit: 500", "limit: 900"))
    assert api.get("/sources/docs")["has_api_key"]
    assert api.get("/sources/docs/quota")["held"]
    assert "-     api_key: •••\n" in apply(text)
    assert not api.get("/sources/docs")["has_api_key"]


def test_a_changed_secret_rotates_with_an_overlap(apply, api):
    apply()
    api.post("/sources/docs/secrets", {"secret": "added by hand"})
    assert apply() == "No changes from casehook.yml.\n"
    changed = {"DOCS_SECRET": "the next secret", "CRM_SECRET": "whsec_" + "d" * 32}
    assert "-     secret: •••\n+     secret: ${DOCS_SECRET}\n" in apply(**changed)
    assert apply(**changed) == "No changes from casehook.yml.\n"
    assert api.get("/destinations/crm")["old_secret_expires_at"]

    def statuses():
        secrets = (SECRET, "the next secret", "added by hand")
        return [api.hook(accessful("running", secret=each)).status_code for each in secrets]

    assert statuses() == [200, 200, 200]
    with time_machine.travel(clock.now() + timedelta(hours=25)):
        assert statuses() == [401, 200, 200]
        apply()
        assert statuses() == [200, 200, 200]


def test_only_prune_removes_and_a_file_undoes_only_its_own_pruning(apply, cli, api):
    apply()
    api.accept(accessful("completed"))
    assert "Not in the file, and left alone (sources): shop.\n" in apply(ONE_SOURCE)
    assert len(api.items("/sources")) == 2
    dangling = "version: 1\ndestinations:\n  crm: {url: 'http://127.0.0.1:9/crm', sources: [docs]}"
    assert "casehook.yml:3: destinations.crm.sources: names 'docs'" in apply(dangling, "--prune", status=1)

    pruned = [
        line for line in apply("version: 1", "--prune").splitlines() if line.startswith("- ") and "(" in line
    ]
    assert pruned == [
        "- alert_channels.on-call (remove)",
        "- redeliveries.nightly (remove)",
        "- destinations.crm (retire)",
        "- sources.docs (retire)",
        "- sources.shop (remove)",
    ]
    assert api.one("/deliveries")["status"] == "canceled"
    assert apply("version: 1", "--prune") == "No changes from casehook.yml.\n"
    assert [key for key, value in api.get("/config").items() if value] == ["version"]

    assert apply().endswith("3 added, 1 changed, 2 resumed.\n")
    api.accept(accessful("failed"))
    api.post("/sources/docs/retire")
    assert "The source docs stays retired" in apply(FILE, "--check")
    assert "docs" in api.get("/config")["sources"]  # since the destination names it


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_server_substitutes_nothing_for_a_caller(api, monkeypatch):
    monkeypatch.setenv("PRIVATE", "the server's own")
    source = {"provider": "github", "description": "${PRIVATE}"}
    plan = api.post("/config/apply", {"config": {"version": 1, "sources": {"git": source}}})
    assert api.get("/sources/git")["description"] == "${PRIVATE}"
    assert plan["changes"][0]["fields"][-1] == {"field": "secret", "before": None, "after": "•••"}
    refused = api.post("/config/apply", {"config": api.get("/config")}, 422)
    assert list(refused["errors"]) == ["sources.git.secret"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_only_write_only_and_masked_fields_are_exported_as_variables(apply, api):
    """A new field that its API item lacks would be taken for a secret."""
    apply()
    api.patch("/destinations/crm", {"url": "http://127.0.0.1:9/crm?token=abc"})
    assert api.get("/config/schema")["$defs"].keys() >= {section.model.__name__ for section in SECTIONS}
    assert api.get("/config")["destinations"]["crm"]["url"] == "${CRM_URL}"
    write_only = {
        "sources": {"secret", "api_key"},
        "destinations": {"secret", "auth", "client_certificate"},
        "alert_channels": {"url"},
    }
    for section in SECTIONS:
        shown = api.items("/" + section.key.replace("_", "-"))[0]
        assert section.model.model_fields.keys() - shown.keys() == write_only.get(section.key, set())


@pytest.mark.parametrize("database", ["sqlite"])
def test_an_export_says_which_recurring_redelivery_it_leaves_out(apply, cli, api):
    apply()
    api.post("/redeliveries", {"filter": {}, "run_at": "2099-01-01T00:00:00Z"})
    unnamed = api.post("/redeliveries", {"filter": {}, "cron": "0 3 * * *", "timezone": "UTC"})

    exported = cli("config", "export")

    assert list(yaml.safe_load(exported.stdout)["redeliveries"]) == ["nightly"]
    (warning,) = exported.stderr.splitlines()
    assert f"redelivery {unnamed['id']} is left out" in warning


def test_a_url_from_a_variable_is_never_printed_or_exported(apply, cli):
    def exported_url():
        return yaml.safe_load(cli("config", "export").stdout)["destinations"]["crm"]["url"]

    literal = "version: 1\ndestinations:\n  crm:\n    url: http://127.0.0.1:9/plain\n"
    with_variable = literal.replace("plain", "${TOKEN}")
    apply(with_variable, TOKEN="token-in-the-path")
    assert exported_url() == "${CRM_URL}"
    assert apply(with_variable, TOKEN="token-in-the-path") == "No changes from casehook.yml.\n"

    apply("version: 1\n")
    assert exported_url() == "${CRM_URL}"

    assert "-     url: •••\n" in apply(literal, TOKEN="token-in-the-path")
    assert exported_url() == "http://127.0.0.1:9/plain"


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("command", "status"),
    [("redeliver --event 1 --yes", 1), ("resubmit --case 1 --yes", 1), ("source list", 0)],
)
def test_a_command_says_when_it_has_just_created_the_database(cli, tmp_path, command, status):
    first, second = (cli(*command.split(), env={"CASEHOOK_DATA_DIR": str(tmp_path / "new")}) for _ in "12")
    assert f"an empty one was created: {tmp_path}/new/" in first.stderr
    assert (first.exit_code, "Nothing was ordered" in first.stderr) == (status, bool(status))
    assert (second.exit_code, second.stderr) == (0, "")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_changed_mapping_comes_with_the_command_for_earlier_callbacks(apply, cli, api):
    command = "casehook source read-again shop --include-accepted"
    apply()
    assert command not in apply(FILE.replace("body.id", "body.number"))  # there is no callback yet
    signature = hmac.new(VARIABLES["SHOP_SECRET"].encode(), b"{}", "sha256").hexdigest()
    api.hook(Signed(b"{}", {"X-Signature": signature}), "shop")
    assert command in apply()
    assert command not in apply()
    assert command in cli("source", "set", "shop", "options.status=body.status").stderr
    assert command not in cli("source", "set", "shop", "options.algorithm=sha512").stderr


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_fix_from_a_receipt_warns_that_the_file_would_undo_it(apply, api, client):
    apply()
    signature = hmac.new(VARIABLES["SHOP_SECRET"].encode(), b"{}", "sha512").hexdigest()
    api.hook(Signed(b"{}", {"X-Signature": signature}), "shop")
    assert "Make the same change in casehook.yml" in client.get("/receipts/1").text


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_command_warns_that_the_file_would_undo_it(apply, cli):
    edits = [("source", "set", "shop", "description=x"), ("destination", "set", "crm", "description=x")]
    apply()
    assert all("is managed by casehook.yml" in cli(*edit).stderr for edit in edits)
    apply(ONE_SOURCE)
    assert [cli(*edit).stderr for edit in edits] == ["", ""]


@pytest.mark.parametrize("database", ["sqlite"])
def test_pages_name_the_file_while_it_lists_them(apply, api, client):
    apply()
    schedule = f"/redeliveries/{api.one('/redeliveries')['id']}"
    for path in ("/sources/docs", "/destinations/crm", schedule):
        assert "Managed by <code>casehook.yml</code>" in client.get(path).text
        assert "is overwritten the next time" in client.get(f"{path}/edit").text
    for path in (
        "/settings/alerts",
        "/settings/alerts/on-call",
        "/destinations/crm/rotate-secret",
        "/sources/shop/provider",
    ):
        assert "is overwritten the next time" in client.get(path).text
    apply(ONE_SOURCE)
    assert ["Managed by" in client.get(f"/sources/{name}").text for name in ("docs", "shop")] == [True, False]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_manuals_example_applies_and_a_wrong_provider_can_be_corrected(apply, api):
    manual = (Path(__file__).parents[3] / "docs/how-to/configure-from-a-file.md").read_text()
    example = manual.partition("```yaml\n")[2].partition("```")[0]
    apply(example.replace("accessful", "hmac\n    options: {case_id: body.id}"))
    assert "-     provider: hmac\n+     provider: accessful\n" in apply(example)
    api.accept(accessful("running"))
    assert "casehook.yml:4: sources.docs.provider: " in apply(
        example.replace("accessful", "stripe"), status=1
    )


@pytest.mark.parametrize("database", ["postgresql"])
def test_machines_that_start_together_apply_the_file_once(app, actor):
    order = ApplyConfig(config=read_config("casehook.yml", FILE.encode(), VARIABLES).values)

    def start(_):
        with app.app_context():
            return len(apply_config(order, actor).changes)

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(start, range(3))) == [0, 0, 6]
