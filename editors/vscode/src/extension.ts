import { homedir } from "node:os";

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { locate } from "./locate";
import { SelectedPython } from "./python";
import { refusal } from "./trial";

const NAME = "torchleak-lint";

let client: LanguageClient | undefined;
/** Starts and stops wait their turn, so that two servers never run at once. */
let turn = Promise.resolve();

async function reportProblem(problem: string, log: vscode.LogOutputChannel): Promise<void> {
  log.error(problem);
  const [settings, retry] = ["Open Settings", "Try Again"];
  // A notification makes a link of `[text](target)`, and the problem can quote a setting.
  const choice = await vscode.window.showErrorMessage(problem.replaceAll("](", "] ("), settings, retry);
  if (choice === settings) await vscode.commands.executeCommand("workbench.action.openSettings", "torchleak");
  if (choice === retry) await vscode.commands.executeCommand("torchleak.restart");
}

async function start(python: SelectedPython, log: vscode.LogOutputChannel): Promise<void> {
  const settings = vscode.workspace.getConfiguration("torchleak");
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const setting = settings.get("path", "").trim();
  const interpreter =
    setting !== ""
      ? undefined
      : await python.interpreter(folder).catch((error: unknown) => {
          log.warn(`The Python extension named no environment: ${String(error)}`);
          return undefined;
        });
  const found = locate({
    setting,
    python: interpreter,
    searchPath: process.env.PATH ?? "",
    workspace: folder?.fsPath,
    home: homedir(),
  });
  if ("problem" in found) {
    void reportProblem(found.problem, log);
    return;
  }
  const args = ["--lsp", ...settings.get<string[]>("arguments", [])];
  const complaint = await refusal(found.program, args, folder?.fsPath);
  if (complaint !== undefined) {
    void reportProblem(complaint, log);
    return;
  }
  log.info(`Starting ${found.program}`);
  client = new LanguageClient(
    "torchleak",
    NAME,
    { command: found.program, args },
    {
      documentSelector: [
        { language: "python", scheme: "file" },
        { language: "python", scheme: "untitled" },
        { language: "python", notebook: "*" },
      ],
      outputChannel: log,
    },
  );
  await client.start();
}

async function stop(): Promise<void> {
  const running = client;
  client = undefined;
  if (running?.isRunning() === true) await running.dispose();
}

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel(NAME, { log: true });
  const logFailure = (error: unknown): void => {
    log.error(String(error));
  };
  const restart = (): void => {
    turn = turn
      .then(stop)
      .catch(logFailure)
      .then(() => start(python, log))
      .catch(logFailure);
  };
  const python = new SelectedPython(restart);
  context.subscriptions.push(
    log,
    python,
    vscode.commands.registerCommand("torchleak.restart", restart),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("torchleak")) restart();
    }),
  );
  restart();
}

export function deactivate(): Promise<void> {
  return turn.then(stop);
}
