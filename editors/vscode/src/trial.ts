import { execFile } from "node:child_process";

const MISUSE = 2;
const PATIENCE_MS = 10_000;

/**
 * Starts the server with no input, and gives its complaint if it refuses its arguments.
 * The language client would report only a broken pipe.
 */
export function refusal(program: string, args: string[], cwd?: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const child = execFile(program, args, { cwd, timeout: PATIENCE_MS }, (error, _, stderr) => {
      resolve(error?.code === MISUSE ? `${stderr.trim()} (see the setting torchleak.arguments)` : undefined);
    });
    child.stdin?.end();
  });
}
