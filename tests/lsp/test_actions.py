"""Quick fixes, suppressions and fix-all."""

import subprocess

import pytest
from lsp_client import PROGRAM, PUSHING, Client, Json, edited
from samples import LEAK, TWO_FAULTS, codes, leaking_function


def applied(client: Client, text: str, action: Json) -> str:
    return edited(text, action["edit"]["changes"][client.uri("a.py")])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_each_quick_fix_removes_its_own_finding(client: Client, line_end: str) -> None:
    text = TWO_FAULTS.replace("total +=", "s = '损🔥'; total +=").replace("\n", line_end)
    for line, left in [(2, "TL101"), (4, "TL301")]:
        client.open("a.py", text)
        fix, *others, ignore = client.actions("a.py", line, only=["quickfix"])
        assert fix["diagnostics"] == [one for one in client.shown("a.py") if one["code"] != left]
        assert ("unsafe" in fix["title"]) == (line == 2) != fix.get("isPreferred", False)
        assert "# torchleak: ignore[" in applied(client, text, ignore)
        for action in (fix, *others, ignore):
            result = applied(client, text, action)
            assert not {"\r", "\n"} & set(result.replace(line_end, ""))
            client.change("a.py", {"text": result})
            assert [one["code"] for one in client.shown("a.py")] == [left]


def test_a_number_is_the_second_choice(client: Client) -> None:
    client.open("a.py", LEAK)
    detach, item, _ = client.actions("a.py", 5, only=["quickfix"])
    assert [detach["title"], item["title"]] == ["Add `.detach()` (TL101)", "Add `.item()` (TL101, unsafe)"]
    assert detach["isPreferred"] and not item.get("isPreferred")
    assert applied(client, LEAK, item) == LEAK.replace("+= loss", "+= loss.item()")


def test_actions_follow_the_range_and_not_stale_diagnostics(client: Client) -> None:
    client.open("a.py", LEAK)
    stale = client.shown("a.py")
    client.change("a.py", {"text": "\n" + LEAK})
    assert client.actions("a.py", 5, only=["quickfix"], diagnostics=stale) == []
    assert len(client.actions("a.py", 6, only=["quickfix"])) == 3


@pytest.mark.parametrize(
    ("context", "kinds"),
    [
        ({}, ["quickfix", "quickfix", "quickfix", "source.fixAll"]),
        ({"triggerKind": 2}, ["quickfix", "quickfix", "quickfix"]),
        ({"triggerKind": 2, "only": ["source.fixAll"]}, ["source.fixAll"]),
        ({"only": ["source"]}, ["source.fixAll"]),
        ({"only": ["source.fixAll.torchleak"]}, ["source.fixAll.torchleak"]),
        ({"only": ["source.fix", "source.fixAll.ruff", "refactor"]}, []),
    ],
)
def test_only_chooses_kinds(client: Client, context: Json, kinds: list[str]) -> None:
    client.open("a.py", LEAK)
    assert [action["kind"] for action in client.actions("a.py", 5, **context)] == kinds


def test_fix_all_is_the_command_lines_safe_fixes(client: Client) -> None:
    (client.folder / "torchleak.toml").write_text("unsafe-fixes = true\nreport-unused-suppressions = true\n")
    first = leaking_function("first").replace("        opt.zero_grad()\n", "")
    text = (first + "# torchleak: ignore[TL104]\nx = '🔥'\n" + leaking_function("second")).replace(
        "\n", "\r\n"
    )
    path = client.folder / "a.py"
    path.write_bytes(text.encode())
    client.open("a.py", text)
    [action] = client.actions("a.py", 0, only=["source.fixAll"])
    assert path.read_bytes() == text.encode()

    subprocess.run(
        [PROGRAM, "--fix", "--isolated", "--report-unused-suppressions"],
        cwd=client.folder,
        capture_output=True,
    )
    assert applied(client, text, action) == path.read_bytes().decode() != text
    client.change("a.py", {"text": applied(client, text, action)})
    assert codes(client.shown("a.py")) == [("TL301", 4)]
    assert client.actions("a.py", 0, only=["source.fixAll"]) == []


def test_edits_carry_the_version_when_the_client_can_check_it(fresh: Client) -> None:
    fresh.initialize({**PUSHING, "workspace": {"workspaceEdit": {"documentChanges": True}}})
    fresh.open("a.py", "")
    version = fresh.change("a.py", {"text": LEAK})
    [change] = fresh.actions("a.py", 5)[0]["edit"]["documentChanges"]
    assert change["textDocument"] == {"uri": fresh.uri("a.py"), "version": version}


def test_a_client_without_literals_gets_commands(fresh: Client) -> None:
    offered = fresh.initialize({"workspace": {"applyEdit": True}})["executeCommandProvider"]["commands"]
    fresh.open("a.py", LEAK)
    command = fresh.actions("a.py", 5)[0]
    assert command["command"] in offered
    fresh.result("workspace/executeCommand", command)
    fresh.change("a.py", {"text": applied(fresh, LEAK, fresh.calls("workspace/applyEdit")[0])})
    assert fresh.shown("a.py") == []
    assert fresh.ask("workspace/executeCommand", {"command": "other"})["error"]["code"] == -32602
