"""The base protocol: order of messages, errors and exit codes."""

import json
import subprocess
import sys
from collections.abc import Callable

import pytest
from lsp_client import PATIENCE_SECONDS, PROGRAM, Client, Json, frame, position, span
from samples import LEAK, codes


def test_exit_after_shutdown_is_0(launch: Callable[..., Client]) -> None:
    client = launch("--stdio", "--clientProcessId=1")
    client.initialize()
    assert client.result("shutdown") is None
    assert client.ask("textDocument/hover")["error"]["code"] == -32600
    client.notify("exit")
    assert client.process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("is_initialized", [False, True])
def test_exit_without_shutdown_is_1(fresh: Client, is_initialized: bool) -> None:
    if is_initialized:
        fresh.initialize()
    fresh.notify("exit")
    assert fresh.process.wait(PATIENCE_SECONDS) == 1


def test_end_of_input_inside_a_message_is_1(client: Client) -> None:
    client.write(b"Content-Length: 100\r\n\r\n{")
    assert client.process.stdin is not None
    client.process.stdin.close()
    assert client.process.wait(PATIENCE_SECONDS) == 1


def test_ends_with_the_editor(fresh: Client) -> None:
    with subprocess.Popen(
        [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
    ) as editor:
        fresh.initialize(processId=editor.pid)
    assert fresh.process.wait(PATIENCE_SECONDS) == 1


def test_a_closed_output_is_no_crash() -> None:
    with subprocess.Popen(
        [PROGRAM, "--lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as server:
        assert server.stdin is not None and server.stdout is not None
        server.stdout.close()
        server.stdin.write(frame({"id": 1, "method": "shutdown"}))
        assert server.wait(PATIENCE_SECONDS) == 1


def test_a_client_may_write_everything_before_it_reads() -> None:
    requests = b"".join(frame({"id": number, "method": "early"}) for number in range(10_000))
    with subprocess.Popen([PROGRAM, "--lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin is not None and server.stdout is not None
        server.stdin.write(requests)
        server.stdin.close()
        assert server.stdout.read().count(b"-32002") == 10_000


def test_a_misspelt_rule_stops_it_at_once() -> None:
    done = subprocess.run([PROGRAM, "--lsp", "--select", "TL999"], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "TL999" in done.stderr


def test_nothing_counts_before_initialize(fresh: Client) -> None:
    fresh.open("a.py", LEAK)
    assert fresh.ask("shutdown")["error"]["code"] == -32002
    assert fresh.ask("initialize", [])["error"]["code"] == -32602
    fresh.initialize()
    assert fresh.ask("initialize", {"capabilities": {}})["error"]["code"] == -32600
    assert fresh.calls("textDocument/publishDiagnostics") == []


@pytest.mark.parametrize("request_id", [0, -7, 2**31 - 1, "", "7", "编号"])
def test_ids_come_back_as_they_were(client: Client, request_id: Json) -> None:
    client.notify("$/unknown")
    client.write(frame({"id": request_id, "method": "unknown"}))
    response = client.next_response()
    assert (response["id"], response["error"]["code"]) == (request_id, -32601)


BAD_INPUT = {
    "cut short": (frame(b'{"jsonrpc":'), -32700, None),
    "empty": (frame(b""), -32700, None),
    "not UTF-8": (frame(b'"\xff"'), -32700, None),
    "huge number": (frame(b"1e999"), -32700, None),
    "deep": (frame(b"[" * 100_000 + b"]" * 100_000), -32700, None),
    "no length": (b"Content-Type: text\r\n\r\n{}", -32700, None),
    "negative length": (b"Content-Length: -2\r\n\r\n{}", -32700, None),
    "endless header": (b"x" * 20_000, -32700, None),
    "other charset": (b"Content-Type: text; charset=latin1\r\n" + frame(b"{}"), -32700, None),
    "length that lies": (b"Content-Length: 99999999999999999999999\r\n\r\n", -32600, None),
    "batch": (frame(b"[]"), -32600, None),
    "no method": (frame({"id": 3}), -32600, 3),
    "bad method": (frame({"id": 3, "method": 1}), -32600, 3),
    "bad id": (frame({"id": {}, "method": "shutdown"}), -32600, None),
    "other version": (frame({"jsonrpc": "1.0", "id": 3, "method": "shutdown"}), -32600, 3),
    "no params": (frame({"id": 3, "method": "textDocument/hover"}), -32602, 3),
}


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input_gets_its_error_and_the_session_goes_on(client: Client, name: str) -> None:
    data, code, request_id = BAD_INPUT[name]
    client.write(data)
    client.open("a.py", LEAK)
    response = client.next_response()
    assert (response["id"], response["error"]["code"]) == (request_id, code)
    assert codes(client.shown("a.py")) == [("TL101", 5)]


def test_an_oversized_message_is_refused(client: Client) -> None:
    client.write(frame(b'"' + b"x" * (64 << 20) + b'"'))
    error = client.next_response()["error"]
    assert error["code"] == -32600 and "64 MiB" in error["message"]
    assert client.result("shutdown") is None


def test_bad_parameters_are_named(client: Client) -> None:
    response = client.ask("textDocument/hover", {**client.document("a.py"), "position": position(-1, 0)})
    assert response["error"]["code"] == -32602
    assert "params.position.line" in response["error"]["message"]


def test_a_bad_change_is_logged_and_none_of_it_applied(client: Client) -> None:
    client.open("a.py", LEAK)
    client.change("a.py", {"text": ""}, {"range": span(0, 0, 0, 0)})
    assert "contentChanges[].text" in client.next_call("window/logMessage")["message"]
    assert codes(client.shown("a.py")) == [("TL101", 5)]


def test_lengths_count_bytes_and_other_fields_are_allowed(client: Client) -> None:
    body = json.dumps({"jsonrpc": "2.0", "id": "号", "method": "shutdown"}, ensure_ascii=False).encode()
    client.write(
        b"Content-Type: application/vscode-jsonrpc; charset=utf-8\r\n"
        + frame(body).lower()[: -len(body)]
        + body
    )
    assert client.next_response() == {"jsonrpc": "2.0", "id": "号", "result": None}


def test_a_cancelled_request_gets_one_reply(client: Client) -> None:
    cancel = frame({"method": "$/cancelRequest", "params": {"id": "x"}})
    client.write(frame({"id": "x", "method": "textDocument/hover"}) + cancel)
    assert client.next_response()["error"]["code"] == -32800
    client.write(cancel)
    assert client.result("shutdown") is None
