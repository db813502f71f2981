# Plans on every pull request, deploys from the main branch, and looks for drift once a day.
#
# Before the first run:
#   1. In each `uses: REPLACE_WITH_OWNER/dago@000...` line, put the owner of the dago repository
#      that you use, and the full hash of the commit to run.
#   2. Add DAGO_STAGING_API_KEY to a GitHub environment named staging. Add
#      DAGO_PRODUCTION_API_KEY to a GitHub environment named production. Let only the main branch
#      use an environment, and never keep a key that can deploy as a repository secret, where
#      every pull request could read it. As repository secrets, add keys that only read:
#      DAGO_STAGING_READ_API_KEY, DAGO_PRODUCTION_READ_API_KEY. As repository variables, add your
#      server's address: DAGO_STAGING_ENDPOINT, DAGO_PRODUCTION_ENDPOINT. Where dago.toml has a
#      workspace_id, add it as a repository variable too: DAGO_STAGING_WORKSPACE_ID,
#      DAGO_PRODUCTION_WORKSPACE_ID.
#   3. If your main branch has another name, change it below.
name: "dago: agents"

on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: "17 6 * * *"

permissions: {}

# One run at a time for each branch. A deploy that has started is never cancelled, and the daily
# check has a group of its own, so that it cannot take the place of a deploy that is waiting.
concurrency:
  group: "dago-agents-${{ github.ref }}-${{ github.event_name }}"
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  plan:
    name: Plan
    if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
      pull-requests: write # to post the plan as a comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: plan
          dir: "agents"
          all: true
          env: "staging"
          provider: dago
          api-key: ${{ secrets.DAGO_STAGING_READ_API_KEY }}
          endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        if: ${{ !cancelled() }} # one failed plan hides no other
        with:
          command: plan
          dir: "agents"
          all: true
          env: "production"
          provider: dago
          api-key: ${{ secrets.DAGO_PRODUCTION_READ_API_KEY }}
          endpoint: ${{ vars.DAGO_PRODUCTION_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_PRODUCTION_WORKSPACE_ID }}
          after-api-key: ${{ secrets.DAGO_STAGING_READ_API_KEY }}
          after-endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          after-workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}

  deploy-staging:
    name: Deploy to staging
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: "staging"
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: deploy
          dir: "agents"
          all: true
          env: "staging"
          provider: dago
          api-key: ${{ secrets.DAGO_STAGING_API_KEY }}
          endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}
          verify: true

      # GitHub kills a cancelled step after 10 seconds, and undoing a deploy can take longer.
      - name: Finish undoing an unverified deploy
        if: ${{ cancelled() }}
        run: if [ -f "$RUNNER_TEMP/dago-finish.sh" ]; then bash "$RUNNER_TEMP/dago-finish.sh"; fi

  deploy-production:
    name: Deploy to production
    needs: deploy-staging
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: "production"
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: deploy
          dir: "agents"
          all: true
          env: "production"
          provider: dago
          api-key: ${{ secrets.DAGO_PRODUCTION_API_KEY }}
          endpoint: ${{ vars.DAGO_PRODUCTION_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_PRODUCTION_WORKSPACE_ID }}
          after-api-key: ${{ secrets.DAGO_STAGING_READ_API_KEY }}
          after-endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          after-workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}

  drift:
    name: Check for drift
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: plan
          dir: "agents"
          all: true
          env: "staging"
          provider: dago
          api-key: ${{ secrets.DAGO_STAGING_READ_API_KEY }}
          endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}
          check: true

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        if: ${{ !cancelled() }} # one failed plan hides no other
        with:
          command: plan
          dir: "agents"
          all: true
          env: "production"
          provider: dago
          api-key: ${{ secrets.DAGO_PRODUCTION_READ_API_KEY }}
          endpoint: ${{ vars.DAGO_PRODUCTION_ENDPOINT }}
          workspace-id: ${{ vars.DAGO_PRODUCTION_WORKSPACE_ID }}
          after-api-key: ${{ secrets.DAGO_STAGING_READ_API_KEY }}
          after-endpoint: ${{ vars.DAGO_STAGING_ENDPOINT }}
          after-workspace-id: ${{ vars.DAGO_STAGING_WORKSPACE_ID }}
          check: true
