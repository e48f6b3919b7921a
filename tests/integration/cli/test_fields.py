import json

import pytest

from tests.support.callbacks import accessful
from tests.support.maintenance import add_idle_destination
from webapp.delivery.destinations import DestinationChanges
from webapp.intake.sources import SourceChanges
from webapp.remapping import runs

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def test_any_field_is_set_shown_and_cleared(api, cli):
    api.add_source(provider="hmac", options={"event_id": "body.id", "states": {"paid": "completed"}})
    typed = ["description=Ask Ada", "silent-after-seconds=60", "options.case_id=body.n", "options.event_id="]
    printed = cli(
        "source", "set", "docs", *typed, "options.states.order.lost=failed", "secret=-", input="new\n"
    )
    assert "options.case_id" in printed.output
    assert "new\n" not in printed.output
    source = api.get("/sources/docs")
    assert (source["description"], source["silent_after_seconds"]) == ("Ask Ada", 60)
    assert source["options"]["states"] == {"paid": "completed", "order.lost": "failed"}
    assert "event_id" not in source["options"]
    assert len(api.items("/sources/docs/secrets")) == 2

    add_idle_destination(api, headers={"X-Key": "hidden"}, rate_per_second=5)
    typed = ["sources=docs", "retry_delays=1,2.5", "ordered=true", "rate_per_second=", "headers.X-Team=a=b"]
    assert "hidden" not in cli("destination", "set", "crm", *typed, 'event_types=["a,b"]').output
    shown = json.loads(cli("destination", "show", "crm", "--json").output)
    assert shown == api.get("/destinations/crm")
    assert [
        shown[name] for name in ("sources", "retry_delays", "ordered", "rate_per_second", "event_types")
    ] == [*(["docs"], [1, 2.5], True, None, ["a,b"])]
    assert list(shown["headers"]) == ["X-Key", "X-Team"]

    for arguments, message in {
        ("colour=red",): "colour: is not a field",
        ("ordered",): "FIELD=VALUE",
        ("ordered=false", "timeout_seconds=soon"): "timeout_seconds",
        ("headers={",): "headers: is not JSON",
        ("url=",): "url: must not be empty",
        ("url.host=x",): "url: has no entries",
    }.items():
        result = cli("destination", "set", "crm", *arguments)
        assert (result.exit_code > 0, message in result.output) == (True, True), result.output
    assert api.get("/destinations/crm") == shown

    assert "named by the destination crm" in cli("source", "delete", "docs").output
    for command in ("destination retire crm", "destination delete crm", "source retire docs"):
        assert cli(*command.split()).exit_code == 0
    assert api.one("/sources")["retired_at"]
    assert api.items("/destinations") == []


@pytest.mark.parametrize(("kind", "model"), [("source", SourceChanges), ("destination", DestinationChanges)])
def test_the_help_lists_every_field_that_the_api_takes(database, cli, kind, model):
    listed = cli(kind, "set", "--help").output.partition("Fields:")[2].split()
    assert model.model_fields.keys() - {"name"} <= set(listed)


def test_a_mapping_is_counted_and_applied_to_the_end_without_a_worker(api, cli, monkeypatch):
    monkeypatch.setattr(runs, "_STEPS_AT_ONCE", 0)
    api.add_source(
        provider="hmac", options={"signature_header": "x-accessful-signature", "scheme": "timestamped"}
    )
    api.accept(accessful())
    cli("source", "set", "docs", "options.case_id=body.data.caseId")
    command = ("source", "read-again", "docs", "--include-accepted")
    assert cli(*command, "--dry-run").stdout == "Dry run over 1 receipt: 1 event corrected, 1 case added.\n"
    assert cli(*command).stdout == "Read again: 1 event corrected, 1 case added.\n"
    assert len(api.items("/cases")) == 1


def test_moving_a_sources_api_warns_that_its_key_is_removed(cli):
    cli("source", "add", "moved", "--provider", "accessful")

    def warns(*changes):
        return "API key was removed" in cli("source", "set", "moved", *changes).stderr

    assert not warns("api_base_url=http://127.0.0.1:7/v1", "api_key=dummy-key")
    assert not warns("api_base_url=http://127.0.0.1:7/v2")
    assert warns("api_base_url=http://127.0.0.1:9/v2")
