"""The environment's variables, a configuration file, and completion."""

import shutil
import subprocess

import pytest

CONFIG = """# Where the rows go.
lake = "my lake"
listen = '127.0.0.1:0'   # any port
label_retention = "1d"
allow-host = ["a.test", "b.test"]
allow-anonymous = false
"""


def test_variables_name_the_lake_and_the_server_unless_an_option_does(headrace, monkeypatch):
    headrace.write("a.csv", "n\n1\n")
    monkeypatch.setenv("HEADRACE_SERVER", "")
    assert "HEADRACE_LAKE" in headrace.fails("table", "list", code=2)
    assert "HEADRACE_SERVER" in headrace.fails("loads", code=2)

    monkeypatch.setenv("HEADRACE_LAKE", "lake")
    headrace.run("load", "a.csv", "--dry-run")
    headrace.run("load", "a.csv", "--table", "direct")
    monkeypatch.setenv("HEADRACE_SERVER", headrace.serve(sink=("--lake", "served")).address)
    headrace.run("load", "a.csv", "--table", "sent")
    headrace.run("load", "a.csv", "--table", "chosen", "--lake", "lake")
    assert headrace.run("table", "list").stdout.split() == ["chosen", "direct"]
    assert headrace.run("table", "list", "--lake", "served").stdout.split() == ["sent"]
    # As from a shell variable that is not set.
    headrace.fails("table", "drop", "direct", "--lake", "", code=None)
    assert headrace.tables() == ["chosen", "direct"]


@pytest.mark.parametrize("text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
@pytest.mark.parametrize(("options", "lake"), [((), "my lake"), (("--lake", "other"), "other")])
def test_a_configuration_file_gives_what_the_command_line_leaves_out(
    headrace, monkeypatch, text, options, lake
):
    monkeypatch.setenv("HEADRACE_LAKE", "unused")
    server = headrace.start("serve", "--config", headrace.write("serve.toml", text), *options)
    assert server.stdout.readline().startswith(b"listening on 127.0.0.1:")
    assert f"/{lake}/catalog.sqlite" in server.stdout.readline().decode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('memroy = "1GB"', 'there is no option "memroy"'),
        ('[serve]\nmemory = "1GB"', "without sections"),
        ("lake: postgresql://ann:secret@db/lake", "write it as lake = VALUE"),
        ('memory = "1GB"\ngrace = "1s"\nmemory = "2GB"', "memory is given twice"),
        ('memory = "1GB"\nmemory = "2GB"', "memory takes one value"),
        ("commit-message = two words", "put text in quotes"),
        ('allow-anonymous = "perhaps"', "allow-anonymous"),
        ('memory = "lots"', "is not a size"),
        ('commit-message =\u00a0"text"', "no-break space"),
        ('memory = "1GB"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_configuration_file_is_a_wrong_call(headrace, text, message):
    call = (
        "serve",
        "--lake",
        "lake",
        "--listen",
        "127.0.0.1:0",
        "--config",
        headrace.write("serve.toml", text),
    )
    said = headrace.fails(*call, code=2)
    assert message in said and "secret" not in said


def test_a_tilde_that_no_shell_has_expanded_makes_no_folder(headrace):
    assert "expands ~" in headrace.fails("serve", "--config", headrace.write("serve.toml", 'lake = "~/lake"'))
    assert not (headrace.folder / "~").exists()


def test_replicate_takes_a_configuration_file(headrace, logical_postgres):
    uri = logical_postgres.new_database()
    for table in "abc":
        logical_postgres.sql(f"CREATE TABLE {table} (id int PRIMARY KEY)", uri)
    config = headrace.write(
        "r.toml", f'from = "{uri}"\nlake = "lake"\ntables = ["a", "b"]\nuntil-caught-up = true'
    )
    headrace.run("replicate", "--config", config)
    headrace.run("replicate", "--config", config, "--remove")
    assert headrace.tables() == ["a", "b", "headrace.replication"]


# Each prints what is offered for the words in its arguments, the last of which is being typed.
COMPLETERS = {
    "bash": """eval "$(headrace completion bash)"
               COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _headrace; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; _files() { :; }; compadd() { shift; echo ${(M)@:#${words[CURRENT]}*}; }
              eval "$(headrace completion zsh)"; words=("$@") CURRENT=$#; _headrace""",
}


@pytest.mark.parametrize("shell", COMPLETERS)
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lo", "load loads"),
        ("table re", "rename restore"),
        ("table alter load --ren", "--rename-column"),
        ("serve --lake x --con", "--config"),
        ("load --table t ord", ""),
    ],
)
def test_completion_offers_commands_and_their_options(shell, typed, offered):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    command = [shell, "-c", COMPLETERS[shell], shell, "headrace", *typed.split()]
    assert subprocess.check_output(command, text=True).strip() == offered
