# require_serial: one process reads the project once, and uses all the cores by itself.
- id: torchleak-lint
  name: torchleak-lint
  description: Find PyTorch memory leaks and training-loop faults.
  entry: torchleak-lint --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

- id: torchleak-lint-fix
  name: torchleak-lint --fix
  description: Apply the safe fixes for PyTorch memory leaks, and report the rest.
  entry: torchleak-lint --force-exclude --fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
