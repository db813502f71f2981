name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    permissions:
      contents: read # to check out the code
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}

      - name: Lint, check types and test
        run: python scripts/dev.py test

      - name: Scaffold an agent for the Action
        run: '"$BIN/dago" init sample'
        env:
          BIN: .venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
        shell: bash

      # From the checkout, which is the code that was just tested.
      - name: Deploy it with the Action
        uses: ./ # zizmor: ignore[self-repository]
        env:
          DAGO_WORKSPACE: local
        with:
          command: deploy
          dir: sample

  end-to-end:
    name: End to end
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read # to check out the code
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0 # the slow tests run the released commit

      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"

      - name: Run the slow tests
        run: python scripts/dev.py test-slow
