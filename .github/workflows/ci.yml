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
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The compatibility tests run the released commit.
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
