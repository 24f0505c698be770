# The README's two commands, word for word, on each system. tests/test_systems.py holds them to the README.
name: README

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  commands:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install and run the example (sh)
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/stancompare run --example nb10
      - name: Check its Bayes factor and report (sh)
        if: runner.os != 'Windows'
        run: .venv/bin/python .ci/check_example.py stancompare-results
      - name: Run the tests (sh)
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -e ".[dev]" && .venv/bin/pytest

      - name: Install and run the example (PowerShell)
        if: runner.os == 'Windows'
        shell: pwsh
        run: python -m venv .venv; .venv\Scripts\pip install .; .venv\Scripts\stancompare run --example nb10
      - name: Check its Bayes factor and report (PowerShell)
        if: runner.os == 'Windows'
        shell: pwsh
        run: .venv\Scripts\python .ci\check_example.py stancompare-results
      - name: Run the tests (PowerShell)
        if: runner.os == 'Windows'
        shell: pwsh
        run: python -m venv .venv; .venv\Scripts\pip install -e ".[dev]"; .venv\Scripts\pytest
