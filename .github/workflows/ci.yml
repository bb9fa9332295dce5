name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  platforms:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.resolution }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", resolution: lowest-direct }
          - { os: ubuntu-latest, python: "3.15", resolution: highest }
          - { os: ubuntu-24.04-arm, python: "3.13", resolution: highest }
          - { os: macos-latest, python: "3.13", resolution: highest }
          - { os: windows-latest, python: "3.13", resolution: highest }
    env:
      UV_SYSTEM_PYTHON: 1
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install uv
      - name: Install a wheel, with no extras
        run: |
          uv build --wheel
          uv pip install --resolution ${{ matrix.resolution }} -r pyproject.toml
          uv pip install --no-deps dist/*.whl
      - name: Run the command outside the checkout
        working-directory: ${{ runner.temp }}
        run: knearest evaluate "$GITHUB_WORKSPACE/examples/penguins.csv" --target species
      - name: Test
        run: |
          uv pip install --resolution ${{ matrix.resolution }} -r pyproject.toml --extra plot --extra dask
          uv pip install --group dev
          python -m pytest
