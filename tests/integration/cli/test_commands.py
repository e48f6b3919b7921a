import json

import pytest

from tests.support.callbacks import accessful


def test_a_source_added_by_command_takes_callbacks(cli, api):
    added = cli("source", "add", "docs", "--provider", "accessful", "--secret-stdin", input="pasted\r\n")
    assert (added.exit_code, added.output) == (0, "Hook URL: http://127.0.0.1:8000/hooks/docs\n")
    api.accept(accessful(secret="pasted"))
    assert [source["name"] for source in json.loads(cli("source", "list", "--json").output)] == ["docs"]
    assert "accessful" in cli("source", "list").output


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_generated_secret_that_cannot_match_comes_with_its_remedy(cli):
    assert "`casehook source set chat secret=-`" in cli("source", "add", "chat", "--provider", "slack").stderr
    assert cli("source", "add", "docs", "--provider", "accessful").stderr == ""


def test_a_command_sets_up_an_empty_install_by_itself(request, cli, environment, database, tmp_path):
    environment["CASEHOOK_DATA_DIR"] = str(tmp_path / "new" / "folder")
    del environment["CASEHOOK_SECRET_KEY"]
    if database == "postgresql":
        cluster = request.getfixturevalue("cluster")
        environment["CASEHOOK_DATABASE_URL"] = cluster.url(cluster.create_database()).replace(
            "postgresql", "postgres"
        )

    assert "Secret (shown only now): " in cli("source", "add", "docs", "--provider", "accessful").output
    assert "docs" in cli("source", "list").output
    assert (tmp_path / "new/folder/secret.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("source add docs", "--provider"),
        ("source add docs --provider nobody", "nobody"),
        ("source add a/b --provider accessful", "name"),
        ("source add docs --provider accessful --secret-stdin", "secret: must not be empty"),
        ("source add docs --provider hmac --options {", "--options"),
        ("nonsense", "nonsense"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    result = cli(*arguments.split(), input="\n")
    assert result.exit_code != 0
    assert cause in result.stderr
    assert result.stderr.strip().count("\n") == 0


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CASEHOOK_DATA_DIR", "/dev/null/data"),
        ("CASEHOOK_DATABASE_URL", "mysql://db"),
        ("CASEHOOK_DATABASE_URL", "postgresql://casehook:hunter2@127.0.0.1:1/casehook"),
        ("CASEHOOK_DATABASE_URL", "postgresql://casehook:hunter2@127.0.0.1:port/casehook"),
        ("CASEHOOK_SECRET_KEY", "hunter2"),
        ("CASEHOOK_PUBLIC_URL", "hooks.example.com"),
        ("CASEHOOK_FILES_URL", "ftp://files"),
        ("CASEHOOK_FILES_URL", "s3://key:hunter2/x@bucket"),
        ("CASEHOOK_MAX_BODY_BYTES", "lots"),
        ("CASEHOOK_KEEP_FILES_DAYS", "-1"),
        ("CASEHOOK_HEARTBEAT_URL", "ping"),
        ("CASEHOOK_TRUSTED_PROXIES", "nginx"),
    ],
)
def test_a_bad_setting_is_refused_by_name_in_one_line(cli, environment, name, value):
    environment[name] = value
    result = cli("serve", "--port", "0")
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: {name}: ")
    assert result.stderr.count("\n") == 1
    assert "hunter2" not in result.stderr
