name: Slow suites

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Let debootstrap check the Debian that the lab's node runs
        run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - name: Run the lab's tests with the slow ones, as root for the lab's sake
        run: sudo -E env "PATH=$PATH:$CONDA/condabin:/usr/sbin" cargo xtask lab-test --slow
