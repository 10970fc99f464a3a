import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

/** The environment that the user picked in the Python extension, which need not be installed. */
export class SelectedPython implements vscode.Disposable {
  private subscription: vscode.Disposable | undefined;

  constructor(private readonly onChange: () => void) {}

  async interpreter(folder: vscode.Uri | undefined): Promise<string | undefined> {
    if (!vscode.workspace.isTrusted || vscode.extensions.getExtension(PVSC_EXTENSION_ID) === undefined) {
      return undefined;
    }
    const { environments } = await PythonExtension.api();
    this.subscription ??= environments.onDidChangeActiveEnvironmentPath(this.onChange);
    const selected = await environments.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
    return selected?.executable.uri?.fsPath;
  }

  dispose(): void {
    this.subscription?.dispose();
  }
}
