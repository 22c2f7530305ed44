name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  locked:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: .ci/run
      - if: runner.os != 'Linux'
        run: python scripts/run.py pytest

  range:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.10", resolution: lowest-direct}
          - {python: "3.13", resolution: highest}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv
      - run: uv venv
      - run: >-
          uv pip install --resolution ${{ matrix.resolution }} --only-binary :all: -r pyproject.toml
          --extra dev --extra gym --extra hub --extra pettingzoo --extra ray --extra tune
      - run: uv pip install --no-deps -e .
      - run: .venv/bin/pytest
