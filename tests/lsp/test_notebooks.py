"""Notebooks, whose cells are analysed together and reported one by one."""

import pytest
from lsp_client import PULLING, Client, Json, covered, edited, position_at, span
from samples import CURED_METER, LEAK, METER, USES_METER, codes

MARKUP, CODE = 1, 2
LOOP = "%matplotlib inline\r\n" + USES_METER.removeprefix("from meter import Meter\n").replace(
    "meter.update", "s = '损🔥'; meter.update"
).replace("\n", "\r\n")


def item(uri: str, text: str, language: str = "python") -> Json:
    return {"uri": uri, "languageId": language, "version": 1, "text": text}


def open_notebook(client: Client, name: str = "n.ipynb") -> None:
    cells = [
        (MARKUP, item("cell:prose", LEAK, "markdown")),
        (CODE, item("cell:meter", METER)),
        (CODE, item("cell:shell", "%%bash\n" + LEAK)),
        (CODE, item("cell:ruby", LEAK, "ruby")),
        (CODE, item("cell:loop", LOOP)),
    ]
    notebook = {
        "uri": client.uri(name),
        "notebookType": "jupyter-notebook",
        "version": 1,
        "cells": [{"kind": kind, "document": one["uri"]} for kind, one in cells],
    }
    client.notify(
        "notebookDocument/didOpen",
        {"notebookDocument": notebook, "cellTextDocuments": [one for _, one in cells]},
    )


def change(client: Client, **cells: Json) -> None:
    notebook = {"uri": client.uri("n.ipynb"), "version": client.next_number()}
    client.notify("notebookDocument/didChange", {"notebookDocument": notebook, "change": {"cells": cells}})


@pytest.mark.parametrize("name", ["n.ipynb", "untitled:Untitled-1.ipynb", "paired.py"])
def test_findings_cross_cells(client: Client, name: str) -> None:
    open_notebook(client, name)
    [found] = client.shown("cell:loop")
    assert covered(LOOP, found["range"]) == "meter.update(loss)"
    [holder] = [
        step["location"] for step in found["relatedInformation"] if step["location"]["uri"] == "cell:meter"
    ]
    assert covered(METER, holder["range"]) == "self.total += value"
    assert [client.shown(f"cell:{other}") for other in ["prose", "meter", "shell", "ruby"]] == [[]] * 4

    cells = [{"uri": "cell:loop"}]
    client.notify(
        "notebookDocument/didClose",
        {"notebookDocument": {"uri": client.uri(name)}, "cellTextDocuments": cells},
    )
    assert client.shown("cell:loop") == []


def test_editing_one_cell_updates_another(client: Client) -> None:
    open_notebook(client)
    assert client.shown("cell:loop")
    edit = {"range": span(5, 27, 5, 27), "text": ".item()"}
    change(client, textContent=[{"document": {"uri": "cell:meter", "version": 2}, "changes": [edit]}])
    assert client.shown("cell:loop") == []


def test_cells_come_go_move_and_change_kind(client: Client) -> None:
    open_notebook(client)
    cure, loop = ({"kind": CODE, "document": uri} for uri in ["cell:cure", "cell:loop"])
    added = {"start": 2, "deleteCount": 0, "cells": [cure]}
    change(client, structure={"array": added, "didOpen": [item("cell:cure", CURED_METER)]})
    assert client.shown("cell:loop") == []
    change(client, data=[{**cure, "kind": MARKUP}])
    assert codes(client.shown("cell:loop")) == [("TL101", 7)]
    change(client, data=[cure])
    assert client.shown("cell:loop") == []
    change(client, structure={"array": {"start": 2, "deleteCount": 4, "cells": [loop, cure]}})
    assert codes(client.shown("cell:loop")) == [("TL101", 7)]
    change(client, structure={"array": {"start": 2, "deleteCount": 99}, "didClose": [{"uri": "cell:loop"}]})
    assert client.shown("cell:loop") == []


def test_pull_hover_and_fixes_work_in_a_cell(fresh: Client) -> None:
    assert fresh.initialize(PULLING)["notebookDocumentSync"]["notebookSelector"]
    open_notebook(fresh)
    assert codes(fresh.pull("cell:loop")) == [("TL101", 7)]
    assert fresh.pull("cell:meter") == []
    place = position_at(LOOP, LOOP.rindex("loss"))
    assert "attached to a spent graph" in fresh.hover("cell:loop", place)["contents"]["value"]
    assert fresh.hover("cell:shell", place) is None
    fix, _item, _ignore, fix_all = fresh.actions("cell:loop", 7)
    for action in (fix, fix_all):
        [(uri, edits)] = action["edit"]["changes"].items()
        assert (uri, edited(LOOP, edits)) == (
            "cell:loop",
            LOOP.replace("update(loss)", "update(loss.detach())"),
        )
