# Plans on every pull request, deploys from the main branch, and looks for drift once a day.
#
# Before the first run:
#   1. In each `uses: REPLACE_WITH_OWNER/dago@000...` line, put the owner of the dago repository
#      that you use, and the full hash of the commit to run.
#   2. __SECRETS__
#   3. If your main branch has another name, change it below.
name: "dago: __DIR__"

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
  group: "dago-__DIR__-${{ github.ref }}-${{ github.event_name }}"
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
