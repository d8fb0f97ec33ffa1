# Copy to .github/workflows/nightly.yml. It opens an issue for each new cause, and keeps the database.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read
  actions: read
  issues: write

# Two nights at once would each save a database that lacks the other's run.
concurrency: nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    container: debian:13
    timeout-minutes: 330
    env:
      # Hosted runners' processors vary. Verdicts come from paired runs on one of them, so all can share a history.
      ASSAY_DEVICE: github-ubuntu
      GH_TOKEN: ${{ github.token }}
    steps:
      - name: Install git, without which the checkout has no history
        run: |
          apt-get update
          apt-get install -y git gh ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/assay
            ~/.cache/ccache
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      # A cache may be evicted at any time, so history travels as an artifact. A pull request can upload one of the
      # same name, so only this repository's default branch is trusted.
      - name: Fetch the last database
        id: fetch
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=assay-history&per_page=100" --jq '
            [.artifacts[] | select(.expired | not) | .workflow_run
             | select(.head_repository_id == .repository_id and .head_branch == env.GITHUB_REF_NAME)][0].id // empty')
          if [ -n "$run" ]; then gh run download "$run" --name assay-history --dir history; fi
          mkdir -p history
      - name: Nightly
        run: |
          cat >"$RUNNER_TEMP/alert.sh" <<'END'
          [ "$ASSAY_ALERT_STATE" = new ] || exit 0
          sed 's/^/    /' | gh issue create --title "$ASSAY_ALERT" --body-file -
          END
          scripts/run.sh nightly nightly --deadline 5h --db history/assay.db --on-alert "sh $RUNNER_TEMP/alert.sh"
      - if: always() && hashFiles('history/assay.db') != ''
        run: build/assay report --db history/assay.db --out history/report.html
      - if: always() && steps.fetch.outcome == 'success'
        uses: actions/upload-artifact@v4
        with:
          name: assay-history
          path: history
          retention-days: 90
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cache/assay
            ~/.cache/ccache
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
