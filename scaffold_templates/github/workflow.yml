# Plans the agent on every pull request, and deploys it from the main branch.
#
# Before the first run:
#   1. In both `uses: REPLACE_WITH_OWNER/dago@000...` lines, put the owner of the dago repository
#      that you use, and the full hash of the commit to run.
#   2. Add the repository secret LANGSMITH_API_KEY.
#   3. If your main branch has another name, change it below.
name: "dago: __DIR__"

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

# One run at a time for each branch. A deploy that has started is never cancelled.
concurrency:
  group: "dago-__DIR__-${{ github.ref }}"
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  plan:
    name: Plan
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
      pull-requests: write # to post the plan as a comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: plan
          dir: "__DIR__"
          api-key: ${{ secrets.LANGSMITH_API_KEY }}

  deploy:
    name: Deploy
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: REPLACE_WITH_OWNER/dago@0000000000000000000000000000000000000000
        with:
          command: deploy
          dir: "__DIR__"
          api-key: ${{ secrets.LANGSMITH_API_KEY }}
