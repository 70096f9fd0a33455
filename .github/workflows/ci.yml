name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    # Debian, because the tests use its Chromium, MariaDB, Redis and NATS.
    container:
      image: node:20-bookworm
      options: --init
    timeout-minutes: 90
    steps:
      # A test runs the servers of an earlier release, which it takes from the history.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      # The container's root does not own the checkout, and a test installs from it by its git URL.
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
