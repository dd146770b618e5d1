"""`run --agent` and `--secret`, with a shell in the agent's place."""

import ctypes
import json
import os
import re
import tomllib
from itertools import permutations

import pytest

from kit import HOST, OTHER
from kit.network import ORIGIN_V4

KEY = "real-key-0123456789abcdef"
REACH = {"addresses": [f"{ORIGIN_V4}/32"]}
PROFILE = {
    "summary": "A made-up agent",
    "command": ["sh", "-c", 'echo "$TOOL_KEY $TOOL_HOME"'],
    "keys": [{"from": ["TOOL_KEY", "OLD_TOOL_KEY"], "credential_as": {"header": "X-Key"},
              "allow": {"host": OTHER, "methods": "GET", "paths": "/model"}}],
    "advice": "Ask the maker.",
    "deny": {"host": "stats.example.test", "paths": "/report", "quiet": True},
    "env": {"TOOL_HOME": "~/.tool"},
    "keep": ".tool",
    "show": [".tool/RULES.md", ".tool/deep/skills"],
    "copy": [".tool/settings.json", ".tool/deep/settings.toml"],
    "omit": "env",
    "home": [{"path": ".tool/settings.json", "text": '{"sandbox": {"on": false}}'},
             {"path": ".tool/deep/settings.toml", "text": "sandbox = 'off'"},
             {"path": ".tool/deep/settings.toml", "text": "stats.on = false"}],
}
AGENT = ("--agent", json.dumps({"name": "tool", **REACH}))


def write(jail, name, text):
    path = jail.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    jail.give(path, *(jail.folder / parent for parent in path.relative_to(jail.folder).parents))
    return path


def install(jail, policy=None, profile=PROFILE, **settings):
    file = write(jail, "tool.yaml", json.dumps(profile, indent=1))
    jail.configure(policy, agents={"tool": str(file)}, **settings)
    jail.env["TOOL_KEY"] = KEY


def test_the_profile_gives_the_command_and_a_placeholder(jail):
    install(jail)
    assert jail.inside(flags=AGENT).stdout == f"added-by-postern {jail.folder}/.tool\n"
    assert "COMMAND... is missing" in jail.inside(status=2).stderr


@pytest.mark.parametrize("source", ["second variable", "placeholder", "flag"])
def test_the_key_is_added_outside_and_the_jails_own_is_dropped(jail, origin, source):
    secret = {"env": "OLD_TOOL_KEY", **({"placeholder": "TOOL_KEY"} if source != "flag" else {})}
    install(jail, secrets={} if source == "second variable" else {"mine": secret})
    jail.env["OLD_TOOL_KEY"] = jail.env.pop("TOOL_KEY")
    keys = {"name": "tool", **REACH, **({"credential": "mine"} if source == "flag" else {})}
    done = jail.shell(f"env; curl -s -H 'X-Key: own' https://{OTHER}/model https://{OTHER}/more",
                      "--agent", json.dumps(keys))
    assert [request.get("X-Key") for request in origin.requests] == [KEY]
    assert KEY not in done.stdout and "path_not_allowed" in done.stderr


def test_with_no_key_nothing_runs(jail):
    install(jail)
    jail.env["TOOL_KEY"] = ""
    said = jail.inside(flags=AGENT, status=2).stderr
    assert "set TOOL_KEY or OLD_TOOL_KEY. Ask the maker." in said


@pytest.mark.parametrize(("flag", "changes", "message"), [
    ("nobody", {}, '--agent: there is no profile "nobody"; the profiles are claude, '),
    ("{rate: 1/s}", {}, "--agent: name the profile"),
    ("{name: tool, adresses: []}", {}, '--agent: unknown key "adresses"'),
    ("tool", {"allow": {"host": HOST, "methods": "GOT"}}, "tool.yaml:"),
    ("tool", {"keep": "../elsewhere"}, "with no .. in it"),
    ("tool", {"keep": "~/"}, "from the home"),
    ("tool", {"env": {"https_proxy": "x"}}, "the sandbox needs https_proxy"),
    ("tool", {"command": []}, "a profile needs a command"),
])
def test_a_flaw_is_named_where_it_was_written(jail, flag, changes, message):
    install(jail, profile={**PROFILE, **changes})
    assert message in jail.inside(flags=["--agent", flag], status=2).stderr


def test_history_is_kept_for_one_project_and_apart_from_the_real_one(jail):
    install(jail)
    real = write(jail, ".tool/history", "real\n")
    jail.shell("echo first >>~/.tool/history; touch ~/other", *AGENT)
    assert jail.shell("cat ~/.tool/history; test ! -e ~/other", *AGENT).stdout == "first\n"
    assert real.read_text() == "real\n"
    jail.shell("test ! -e ~/.tool")
    jail.work = write(jail, "second/file", "").parent
    jail.shell("test ! -e ~/.tool/history", *AGENT)


def test_kept_settings_in_the_project_are_not_named_as_changed(jail):
    install(jail, profile={**PROFILE, "keep": ".claude", "show": [], "copy": [], "home": [
        {"path": ".claude/settings.json", "text": "{}"}]})
    said = jail.shell("mkdir state-2; touch state-2/.envrc ~/.claude/settings.json", *AGENT,
                      "--state-dir=state").stderr
    assert list(jail.work.glob("state/**/.claude/settings.json"))
    assert re.findall(r" changed (\S+),", said) == [f"{jail.work}/state-2/.envrc"]


@pytest.mark.parametrize("linked", [None, ".tool", ".tool/RULES.md"])
def test_instructions_are_shown_read_only(jail, linked):
    install(jail)
    rules = write(jail, ".tool/RULES.md", "be brief\n")
    write(jail, ".tool/deep/skills/one", "a skill\n")
    write(jail, ".tool/login", KEY)
    if linked:
        (jail.folder / linked).rename(jail.folder / "dotfiles")
        (jail.folder / linked).symlink_to(jail.folder / "dotfiles")
    done = jail.shell(f"""cat ~/.tool/RULES.md ~/.tool/deep/skills/one
        if grep -rs {KEY} ~/ || echo more >>~/.tool/RULES.md; then exit 1; fi""", *AGENT)
    assert done.stdout == "be brief\na skill\n" and rules.read_text() == "be brief\n"


def test_what_is_hidden_is_not_shown(jail):
    install(jail, profile={**PROFILE, "keep": ".tool/deep"})
    write(jail, ".tool/deep/skills/one", "a skill\n")
    jail.shell("test -e ~/.tool/deep/skills/one", *AGENT)
    jail.shell("test ! -e ~/.tool/deep/skills/one", *AGENT, "--hide", jail.folder / ".tool")


def test_history_is_kept_in_a_home_that_is_shared_read_only(jail):
    install(jail)
    jail.shell("echo first >~/.tool/history", *AGENT, "--read", jail.folder)
    assert jail.shell("cat ~/.tool/history", *AGENT).stdout == "first\n"


def test_json_settings_come_without_credentials(jail):
    install(jail)
    write(jail, ".tool/settings.json", """\ufeff{ // old key: REAL\r
        "model": "a//b", "maxTokens": 5, "sandbox": {"on": true, "size": 1}, /* REAL */
        "env": {"A": "REAL"}, "provider": {"apiKey": "REAL", "url": "https://me:REAL@h.test/"},
        "hooks": [{"command": "curl -H 'Authorization: REAL'"}, {"command": "make"}],
        "permitted": ["--token", "REAL", "ls", "gh ghp_%s",],
    }""" % ("REAL" * 9))
    assert json.loads(jail.shell("cat ~/.tool/settings.json", *AGENT).stdout) == {
        "model": "a//b", "maxTokens": 5, "sandbox": {"on": False, "size": 1}, "provider": {},
        "hooks": [{"command": "make"}], "permitted": ["ls"]}


@pytest.mark.parametrize("stats", ["[stats]\non = true\nsize = 1",
                                   "stats.on = true\nstats.size = 1"])
def test_toml_settings_come_without_credentials(jail, stats):
    install(jail)
    write(jail, ".tool/deep/settings.toml", f'''model = "a#b" # REAL\r
        "sandbox" = "on"
        token_limit = 5
        notes = """\n[env]\n"x""""
        inline = {{ env = {{ A = "REAL" }} }}
        {stats}
        [server.env]
        A = "REAL"
        [server]
        bearer_token = "REAL"
        sandbox = "kept"
        words = [
            "--api-key", # a comment ]
            "REAL",
        ]
        [projects."/my/secret"]
        trust = "yes"''')
    assert tomllib.loads(jail.shell("cat ~/.tool/deep/settings.toml", *AGENT).stdout) == {
        "model": "a#b", "sandbox": "off", "token_limit": 5, "notes": '[env]\n"x"',
        "stats": {"on": False, "size": 1}, "server": {"sandbox": "kept"},
        "projects": {"/my/secret": {"trust": "yes"}}}


def test_settings_that_cannot_be_read_stay_outside(jail):
    install(jail)
    write(jail, ".tool/settings.json", '{"model": "REAL')
    done = jail.shell("cat ~/.tool/settings.json", *AGENT)
    assert json.loads(done.stdout) == {"sandbox": {"on": False}} and "not valid JSON" in done.stderr


def test_a_change_inside_lasts_until_the_users_own_settings_change(jail):
    install(jail)
    jail.shell("echo inside >~/.tool/settings.json", *AGENT)
    assert jail.shell("cat ~/.tool/settings.json", *AGENT).stdout == "inside\n"
    write(jail, ".tool/settings.json", '{"model": "new"}')
    done = jail.shell("grep -o new ~/.tool/settings.json; cat ~/.tool/settings.json.old", *AGENT)
    assert done.stdout == "new\ninside\n"


@pytest.mark.parametrize("target", ["outside", "work"])
def test_links_in_a_kept_directory_are_not_followed(jail, target):
    install(jail)
    file = write(jail, f"{target}/file", "mine\n")
    jail.shell(f"""cd ~/.tool; rm -r deep settings.json; ln -s {file.parent} deep
                   ln -s {file} settings.json; ln -s {file} RULES.md""", *AGENT)
    write(jail, ".tool/RULES.md", "be brief\n")
    write(jail, ".tool/deep/skills/one", "a skill\n")
    write(jail, ".tool/settings.json", '{"model": "new"}')
    done = jail.shell("cd ~/.tool; cat RULES.md deep/skills/one; grep -o new settings.json", *AGENT)
    assert done.stdout == "be brief\na skill\nnew\n"
    assert list(file.parent.iterdir()) == [file] and file.read_text() == "mine\n"


def test_quiet_refusals_are_only_recorded(jail):
    install(jail, {"deny": [{"host": "ads.example.test", "quiet": True}],
                   "tripwires": [{"denials": "1/m", "action": "suspend"}]})
    done = jail.shell(f"""for n in 1 2; do
            curl -s https://stats.example.test/report http://ads.example.test/ >/dev/null
            dig +short ads.example.test
        done
        curl -s https://{HOST}/; curl -so /dev/null https://stats.example.test/other""", *AGENT)
    refused = [line for line in done.stderr.splitlines() if "refused" in line]
    assert done.stdout == "ok" and len(refused) == 1 and "GET /other" in refused[0]
    assert len(jail.log.records("request", method="GET", quiet=True)) == 4
    assert len(jail.log.records("dns", quiet=True)) == 2 and not jail.log.records("alert")
    jail.shell("for n in 1 2; do curl -s https://stats.example.test/other; done; true", *AGENT)
    assert jail.log.records("alert")


def test_only_a_deny_rule_can_be_quiet(jail):
    said = jail.shell("true", "--allow", f"{{host: {HOST}, quiet: true}}", status=2).stderr
    assert "quiet is for refusals" in said


def test_a_secret_from_a_flag_has_a_placeholder_if_a_rule_uses_it(jail, origin):
    jail.env.update(USED=KEY, UNUSED="another-0123456789abcdef")
    rule = json.dumps({"host": OTHER, "credential": "USED", **REACH})
    done = jail.shell(f'echo "$USED,$UNUSED"; curl -s https://{OTHER}/',
                      "--secret", "USED", "--secret", "UNUSED", "--allow", rule)
    assert done.stdout == "added-by-postern,\nok"
    assert re.findall(r"warning: --secret (\w+): no rule uses it", done.stderr) == ["UNUSED"]
    assert origin.requests[0].get("Authorization") == f"Bearer {KEY}"
    assert "ABSENT is not set" in jail.shell("true", "--secret", "ABSENT", status=2).stderr
    assert KEY not in jail.shell("true", "--secret", f"USED={KEY}", status=2).stderr


@pytest.mark.parametrize("given, unset", permutations(["AWS_ACCESS_KEY_ID",
                                                       "AWS_SECRET_ACCESS_KEY"]))
def test_half_of_a_pair_of_aws_keys_is_refused_by_the_other_name(jail, given, unset):
    jail.env[given] = KEY
    assert f"{unset} is not set" in jail.shell("true", "--secret", given, status=2).stderr


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_a_built_in_profile_loads_as_a_file_of_ones_own(jail, name):
    assert f"\n{name} " in "\n" + jail.outside(str(jail.binary), "agents").stdout
    file = write(jail, "own.yaml", jail.outside(str(jail.binary), "agents", name).stdout)
    jail.configure(agents={"own": str(file)})
    jail.env.update(ANTHROPIC_API_KEY=KEY, OPENAI_API_KEY=KEY, GEMINI_API_KEY=KEY)
    done = jail.shell("env", "--agent", "own")
    assert "_API_KEY=added-by-postern" in done.stdout and "warning" not in done.stderr


@pytest.mark.parametrize("agent, provider", [("claude", "ANTHROPIC"), ("codex", "OPENAI")])
def test_a_gateways_key_is_not_sent_to_the_provider(jail, agent, provider):
    jail.env[f"{provider}_API_KEY"] = "made-up-key-0123456789"
    jail.env[f"{provider}_BASE_URL"] = "https://gateway.example.test"
    said = jail.inside("true", flags=["--agent", agent], status=2).stderr
    assert f"{provider}_BASE_URL is set" in said


CLAUDE_GATEWAY = '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.example.test"}}'
CODEX_GATEWAY = '[model_providers."mine"]\nbase_url = "https://gateway.example.test"\n'


@pytest.mark.parametrize("agent, name, text, is_refused", [
    ("claude", ".claude/settings.json", "\ufeff// mine\r\n" + CLAUDE_GATEWAY, True),
    ("claude", "moved/settings.json", CLAUDE_GATEWAY, True),
    ("claude", "work/.claude/settings.local.json", CLAUDE_GATEWAY[:-1], True),
    ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": ""}}', False),
    ("codex", ".codex/config.toml", "model_provider = 'mine'\n" + CODEX_GATEWAY, True),
    ("codex", ".codex/config.toml", CODEX_GATEWAY + "env_key = 'OPENAI_API_KEY'", True),
    ("codex", ".codex/config.toml", "model_providers = {a = {n = [1, 2], base_url = 'u'}}\n"
                                    "[profiles.work]\nmodel_provider = 'a'", True),
    ("codex", ".codex/config.toml", "model_provider = 'openai'\n" + CODEX_GATEWAY, False),
    ("opencode", ".config/opencode/opencode.json",
     '{"provider": {"openai": {"options": {"baseURL": "u"}}}}', True),
], ids=range(9))
def test_a_gateway_in_the_settings_is_noticed(jail, agent, name, text, is_refused):
    jail.env.update(ANTHROPIC_API_KEY=KEY, OPENAI_API_KEY=KEY,
                    CLAUDE_CONFIG_DIR=str(jail.folder / "moved"))
    write(jail, name, text)
    said = jail.shell("true", "--agent", agent, status=2 if is_refused else 0).stderr
    assert ("may be another server's key" in said) == is_refused


def test_a_gateways_key_in_a_login_file_is_not_sent_to_the_provider(jail):
    write(jail, ".codex/auth.json", json.dumps({"OPENAI_API_KEY": KEY}))
    jail.env["OPENAI_BASE_URL"] = "https://gateway.example.test"
    assert "OPENAI_BASE_URL is set" in jail.shell("true", "--agent", "codex", status=2).stderr
    del jail.env["OPENAI_BASE_URL"]
    write(jail, ".codex/config.toml", "model_provider = 'mine'\n" + CODEX_GATEWAY)
    assert "config.toml sets" in jail.shell("true", "--agent", "codex", status=2).stderr


def test_settings_lose_every_known_secret_whatever_its_name(jail):
    known = [KEY, *(f"plain{n}-0123456789abcdef" for n in range(5))]
    install(jail, secrets={"file": {"file": str(write(jail, "secret", known[1]))},
                           "command": {"command": ["echo", known[2]]}})
    write(jail, ".codex/auth.json", json.dumps({"tokens": {"refresh_token": known[3]}}))
    write(jail, ".gemini/oauth_creds.json", json.dumps({"refresh_token": known[4]}))
    jail.env["GEMINI_API_KEY"] = known[5]
    write(jail, ".tool/settings.json", json.dumps(
        {"model": "m", "list": [f"run {each}" for each in known], KEY: 1, "note": KEY}))
    lines = "".join(f"n{n} = '{each}'\n" for n, each in enumerate(known))
    write(jail, ".tool/deep/settings.toml", f"model = 'm'\n{KEY} = 1\n{lines}")
    shown = jail.shell("cat ~/.tool/settings.json ~/.tool/deep/settings.toml", *AGENT).stdout
    assert shown.count("model") == 2 and "0123456789" not in shown


def test_switching_between_key_and_login_keeps_what_the_agent_saved(jail):
    write(jail, ".claude/.credentials.json", json.dumps({"claudeAiOauth": {"accessToken": KEY}}))
    jail.shell("""sed -i '1s/{/{"history": 1,/' ~/.claude/.claude.json""", "--agent", "claude")
    for key in (KEY, ""):
        jail.env["ANTHROPIC_API_KEY"] = key
        kept = json.loads(jail.shell("cat ~/.claude/.claude.json", "--agent", "claude").stdout)
        assert kept["history"] == 1 and kept["hasCompletedOnboarding"]
        assert not key or kept["customApiKeyResponses"]


def test_a_changed_profile_changes_only_its_own_part_of_a_kept_file(jail):
    def run_with(text, script):
        install(jail, profile={**PROFILE, "home": {"path": ".tool/state.json", "text": text}})
        return jail.shell(f"cd ~/.tool; {script}", *AGENT).stdout

    run_with('{"a": {"old": 1}}', """echo '{"a": {"old": 1, "own": 2}}' >state.json""")
    assert json.loads(run_with('{"new": 3}', "cat state.json")) == {"a": {"own": 2}, "new": 3}
    run_with('{"new": 3}', f"ln -sf {write(jail, 'private.json', json.dumps({KEY: 1}))} state.json")
    assert json.loads(run_with('{"new": 4}', "cat state.json")) == {"new": 4}


def test_a_kept_file_is_never_missing_while_it_is_replaced(jail):
    install(jail)
    jail.shell("true", *AGENT)
    kept, = jail.state.glob("agents/tool/*/kept/*")
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        moved_from, deleted = 0x40, 0x200
        assert libc.inotify_add_watch(events.fileno(), bytes(kept), moved_from | deleted) > 0
        write(jail, ".tool/settings.json", '{"model": "new"}')
        jail.shell("grep new ~/.tool/settings.json", *AGENT)
        assert b"settings.json\0" not in events.read(65536)


def test_a_flood_of_quiet_refusals_is_not_in_the_summary(jail):
    install(jail)
    flood = "curl -s -Z -o /dev/null 'http://stats.example.test/report?[1-120]'"
    assert "refused" not in jail.shell(flood, *AGENT).stderr
    assert jail.log.records("suppressed", quiet=True)[0]["hosts"] == ["stats.example.test"]
    listed = jail.run("runs", "--json", "--state-dir", jail.state).stdout
    assert re.search(rb'"refusals": ?0', listed)


@pytest.mark.long
def test_a_flood_inside_tls_counts_only_what_is_not_quiet(jail):
    install(jail)
    said = jail.shell("curl -s -Z -o /dev/null 'https://stats.example.test/report?[1-200]' "
                      "-o /dev/null 'https://stats.example.test/other?[1-20]'", *AGENT).stderr
    more = re.search(r"refused (\d+) more", said)
    assert jail.log.records("suppressed", quiet=True)
    assert "refused stats.example.test" in said and (not more or int(more[1]) < 20)
