import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";

import { refusal } from "../src/trial";

const program = resolve("../../build/torchleak-lint");

void test("only arguments that the server refuses give a complaint, which names them", async () => {
  assert.equal(await refusal(program, ["--lsp", "--select", "TL1"]), undefined);
  assert.match((await refusal(program, ["--lsp", "--bogus"])) ?? "", /--bogus/);
  assert.match((await refusal(program, ["--lsp", "--select", "TL999"])) ?? "", /TL999/);
});
