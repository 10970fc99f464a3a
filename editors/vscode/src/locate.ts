import { accessSync, constants, statSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";

const PROGRAM = process.platform === "win32" ? "torchleak-lint.exe" : "torchleak-lint";

export interface Places {
  /** The `torchleak.path` setting. */
  setting: string;
  /** The interpreter of the selected Python environment. */
  python?: string;
  /** The `PATH` variable. */
  searchPath: string;
  workspace?: string;
  home: string;
}

export type Located = { program: string } | { problem: string };

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A relative entry would run whatever the opened folder happens to hold. */
function onSearchPath(name: string, places: Places): string[] {
  return places.searchPath
    .split(delimiter)
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name));
}

function namedBySetting(places: Places): string[] {
  const base = places.workspace ?? places.home;
  const path = places.setting
    .replace(/^~(?=[/\\])/, () => places.home)
    .replace("${workspaceFolder}", () => base);
  return /[/\\]/.test(path) ? [resolve(base, path)] : onSearchPath(path, places);
}

/** A setting that is wrong is reported, since another copy may be another version. */
export function locate(places: Places): Located {
  if (places.setting !== "") {
    const program = namedBySetting(places).find(isProgram);
    return program !== undefined
      ? { program }
      : { problem: `The setting torchleak.path names "${places.setting}", which is not an executable file.` };
  }
  // On Windows, conda keeps its programs in Scripts, below the interpreter.
  const environment =
    places.python === undefined ? [] : [dirname(places.python), join(dirname(places.python), "Scripts")];
  const program = [
    ...environment.map((folder) => join(folder, PROGRAM)),
    ...onSearchPath(PROGRAM, places),
  ].find(isProgram);
  return program !== undefined
    ? { program }
    : {
        problem:
          "torchleak-lint is not in the selected Python environment or on PATH. To install it, run " +
          '"pip install ." in a clone of the project, with that environment active.',
      };
}
