import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { after, test } from "node:test";

import { locate, type Places } from "../src/locate";

const home = mkdtempSync(join(tmpdir(), "torchleak-"));
after(() => {
  rmSync(home, { recursive: true });
});

function install(folder: string, mode = 0o755): string {
  mkdirSync(join(home, folder), { recursive: true });
  const program = join(home, folder, "torchleak-lint");
  writeFileSync(program, "", { mode });
  return program;
}

const [onPath, inEnvironment, inWorkspace] = [install("bin"), install("venv/bin"), install("project/tools")];
install("plain", 0o644);
const places: Places = {
  setting: "",
  python: join(home, "venv/bin/python"),
  searchPath: [join(home, "plain"), join(home, "bin")].join(delimiter),
  workspace: join(home, "project"),
  home,
};

function problem(changes: Partial<Places>): string {
  const found = locate({ ...places, ...changes });
  assert.ok("problem" in found);
  return found.problem;
}

void test("the setting comes first, in each of its forms", () => {
  for (const setting of [
    inWorkspace,
    "tools/torchleak-lint",
    "${workspaceFolder}/tools/torchleak-lint",
    "~/project/tools/torchleak-lint",
  ]) {
    assert.deepEqual(locate({ ...places, setting }), { program: inWorkspace });
  }
  assert.deepEqual(locate({ ...places, setting: "torchleak-lint" }), { program: onPath });
});

void test("the Python environment comes before PATH", () => {
  assert.deepEqual(locate(places), { program: inEnvironment });
  assert.deepEqual(locate({ ...places, python: join(home, "other/bin/python") }), { program: onPath });
  assert.deepEqual(locate({ ...places, python: undefined }), { program: onPath });
});

void test("a wrong setting is named, and nothing takes its place", () => {
  for (const setting of ["~/missing", "~/bin", "~/plain/torchleak-lint"]) {
    assert.ok(problem({ setting }).includes(`"${setting}"`));
  }
});

void test("a missing program says how to install it", () => {
  assert.match(problem({ python: undefined, searchPath: "" }), /To install it/);
});

void test("relative entries of PATH are not searched", () => {
  assert.match(problem({ python: undefined, searchPath: relative(".", join(home, "bin")) }), /not in/);
});
