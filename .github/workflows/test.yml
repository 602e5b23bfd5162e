name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: The README's test command
        run: python3.14 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest
      - name: The manual's site
        run: .venv/bin/pip install -e ".[docs]" && .venv/bin/sphinx-build --fail-on-warning docs build/site
