# Save as .github/workflows/backlot.yml. OWNER/backlot is the repository that you got backlot from.
name: backlot

on: [push, pull_request]

permissions:
  contents: read

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2]
    steps:
      - uses: actions/checkout@v4
      # Install the program under test here: the sandbox reaches no package index.
      - uses: OWNER/backlot/ci/action@main
        with:
          paths: tests
          args: --partition ${{ matrix.part }}/2
          artifact: backlot-results-${{ matrix.part }}

  existing-tests:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install pytest -r requirements.txt
      - uses: OWNER/backlot/ci/action@main
        with:
          paths: ""
      - run: backlot exec --fake openai -- .venv/bin/pytest
