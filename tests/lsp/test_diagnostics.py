"""Positions, synchronisation, and pushed and pulled diagnostics."""

import json
import subprocess

import pytest
from lsp_client import PROGRAM, PULLING, PUSHING, ROOT, Client, covered, frame, position_at, span
from samples import CURED, LEAK, codes

PUSH = "textDocument/publishDiagnostics"


def test_findings_are_those_of_the_command_line(fresh: Client) -> None:
    fresh.initialize({**PUSHING, "general": {"positionEncodings": ["utf-32"]}})
    cases = sorted((ROOT / "fixtures/cases").glob("*.py"))
    assert len(cases) > 100
    total = 0
    for case in cases[::2]:
        (fresh.folder / "case.py").write_bytes(case.read_bytes())
        done = subprocess.run(
            [PROGRAM, "--isolated", "--output-format=json"], cwd=fresh.folder, capture_output=True
        )
        expected = [
            (
                found["code"],
                ["error", "warning", "note"].index(found["severity"]) + 1,
                found["message"],
                span(found["line"] - 1, found["column"] - 1, found["end_line"] - 1, found["end_column"] - 1),
                [step["message"] for step in found["trace"]],
            )
            for found in json.loads(done.stdout)["findings"]
        ]
        fresh.open("case.py", case.read_text())
        shown = [
            (
                one["code"],
                one["severity"],
                one["message"],
                one["range"],
                [step["message"] for step in one.get("relatedInformation", [])],
            )
            for one in fresh.shown("case.py")
        ]
        assert shown == expected, case.name
        total += len(shown)
    assert total > 50


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("offered", [[], ["utf-8", "utf-16"], ["utf-32"], ["ebcdic", "utf-16", "utf-8"]])
def test_cjk_and_emoji_before_a_finding(fresh: Client, offered: list[str], line_end: str) -> None:
    encoding = fresh.initialize({**PUSHING, "general": {"positionEncodings": offered}})["positionEncoding"]
    assert encoding == next((name for name in offered if name != "ebcdic"), "utf-16")
    text = ("# 训练 🔥\n" + LEAK.replace("total +=", "s = '损失🔥é'; 总计 +=")).replace("\n", line_end)
    fresh.open("a.py", text)
    [found] = fresh.shown("a.py")
    assert covered(text, found["range"], encoding) == "总计 += loss"
    steps = [covered(text, step["location"]["range"], encoding) for step in found["relatedInformation"]]
    assert "net(x)" in steps

    end = position_at(text, text.rindex("loss") + len("loss"), encoding)
    fresh.change("a.py", {"range": {"start": end, "end": end}, "text": ".item()"})
    assert fresh.shown("a.py") == []


@pytest.mark.parametrize(
    "start", ["\ufeff", "# coding: latin-1\n", "# coding: gbk\n", "# coding: nonsense\n"]
)
def test_a_buffer_is_not_decoded_again(client: Client, start: str) -> None:
    text = start + LEAK.replace("total +=", "s = 'é损'; total +=")
    client.open("a.py", text)
    [found] = client.shown("a.py")
    assert covered(text, found["range"]) == "total += loss"
    steps = [covered(text, step["location"]["range"]) for step in found["relatedInformation"]]
    assert "for x, y in loader:" in steps


def test_half_a_surrogate_pair_keeps_its_column(client: Client) -> None:
    client.open("a.py", LEAK.replace("total +=", "s = '\ud83d'; total +="))
    assert client.shown("a.py")[0]["range"] == span(5, 13, 5, 26)


def test_changes_apply_in_order_and_are_clamped(client: Client) -> None:
    client.open("a.py", "")
    version = client.change(
        "a.py",
        {"text": CURED.replace("\n", "\r\n")},
        {"range": span(0, 0, 0, 0), "text": "\r\n", "rangeLength": 99},
        {"range": span(6, 17, 6, 999), "text": ""},
        {"range": span(999, 0, 999, 0), "text": "print(total)"},
    )
    assert codes(client.shown("a.py")) == [("TL101", 6)]
    assert client.calls(PUSH)[-1]["version"] == version


def test_closing_clears(client: Client) -> None:
    client.open("a.py", LEAK)
    assert codes(client.next_push("a.py")) == [("TL101", 5)]
    client.close("a.py")
    assert client.next_push("a.py") == []


def test_a_burst_of_edits_is_checked_once(client: Client) -> None:
    client.open("a.py", LEAK)
    client.settle()
    change = [{"range": span(0, 0, 0, 0), "text": "\n"}]
    documents = [{"uri": client.uri("a.py"), "version": version} for version in range(100, 300)]
    client.write(
        b"".join(
            frame(
                {
                    "method": "textDocument/didChange",
                    "params": {"textDocument": one, "contentChanges": change},
                }
            )
            for one in documents
        )
    )
    assert codes(client.shown("a.py")) == [("TL101", 205)]
    # The pipe may deliver the burst in a few pieces.
    assert len(client.calls(PUSH)) < 20


def test_a_client_that_pulls_is_never_pushed_to(fresh: Client) -> None:
    assert fresh.initialize(PULLING)["diagnosticProvider"]["interFileDependencies"]
    fresh.open("a.py", LEAK)
    assert codes(fresh.pull("a.py")) == [("TL101", 5)]
    fresh.change("a.py", {"text": CURED})
    assert fresh.pull("a.py") == []
    (fresh.folder / "a.py").write_text("\n" + LEAK)
    fresh.close("a.py")
    assert codes(fresh.pull("a.py")) == [("TL101", 6)]
    assert fresh.pull("missing.py") == []
    assert fresh.calls(PUSH) == []


def test_a_plain_client_gets_nothing_that_it_did_not_ask_for(fresh: Client) -> None:
    assert "diagnosticProvider" not in fresh.initialize({})
    fresh.open("a.py", LEAK)
    params = fresh.next_call(PUSH)
    assert params.keys() == {"uri", "diagnostics"}
    assert params["diagnostics"][0].keys() == {"range", "severity", "code", "source", "message"}
    assert fresh.ask("textDocument/diagnostic", fresh.document("a.py"))["error"]["code"] == -32601
    assert fresh.actions("a.py", 5) == []


@pytest.mark.parametrize(
    "uri", ["untitled:Untitled-1", "git:/a.py?ref=HEAD", "file://server/a.py", "file:///a%00.py"]
)
def test_a_buffer_needs_no_file(client: Client, uri: str) -> None:
    client.open(uri, LEAK)
    [found] = client.shown(uri)
    assert {step["location"]["uri"] for step in found["relatedInformation"]} == {uri}


def test_uris_are_matched_by_meaning_and_returned_as_sent(client: Client) -> None:
    client.open("file:///C%3A/my%20code/%e8%ae%ad.py", LEAK)
    client.change("file:///c:/my code/训.py", {"text": "\n" + LEAK})
    assert codes(client.shown("file:///C%3A/my%20code/%e8%ae%ad.py")) == [("TL101", 6)]


def test_other_languages_are_left_alone(client: Client) -> None:
    client.open("notes.md", LEAK, "markdown")
    client.change("notes.md", {"text": LEAK})
    client.change("never-opened.py", {"text": LEAK})
    client.settle()
    assert client.calls(PUSH) == []


def test_a_file_that_cannot_be_checked_is_logged(client: Client) -> None:
    client.open("a.py", LEAK + "\0")
    assert client.shown("a.py") == []
    assert "a.py is not checked: holds NUL bytes" in client.calls("window/logMessage")[0]["message"]
