# Copy to .github/workflows/gate.yml. It fails a pull request that makes a cell worse.
name: Gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    container: debian:13
    timeout-minutes: 60
    steps:
      - name: Install git, without which the checkout has no history
        run: |
          apt-get update
          apt-get install -y git ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      # A cache is never overwritten, so each run saves its own and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/assay
            ~/.cache/ccache
            gate.db
          key: gate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gate-
      - name: Gate
        env:
          BASE: origin/${{ github.base_ref }}
        run: scripts/run.sh gate smoke --base "$BASE" --head HEAD --budget 30m --db gate.db --junit gate.xml
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cache/assay
            ~/.cache/ccache
            gate.db
          key: gate-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gate
          path: gate.xml
