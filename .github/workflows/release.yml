# Needs the secret DAGO_RELEASE_KEY and the variables DAGO_MANIFEST_BASE and DAGO_PUBLIC_KEYS
# in the `release` environment. docs/releasing.md describes them.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release
  cancel-in-progress: false

jobs:
  release:
    name: Build, sign and publish
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: release
    permissions:
      contents: write # to create the GitHub release
    env:
      TAG: ${{ github.ref_name }}
      BASE: ${{ vars.DAGO_MANIFEST_BASE }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0 # the other tags say whether this one is a backport

      - name: Install the pinned tools
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --quiet --require-hashes --no-deps --only-binary :all: \
            -r release/requirements.txt -r release/tools.txt

      - name: Build
        run: .venv/bin/python -m release build --tag "$TAG"

      - name: Sign
        env:
          DAGO_RELEASE_KEY: ${{ secrets.DAGO_RELEASE_KEY }}
        run: |
          mapfile -t tags < <(git tag --list 'v[0-9]*')
          channels=$(.venv/bin/python -m release channels "$TAG" "${tags[@]}")
          for channel in $channels; do
            .venv/bin/python -m release sign "$channel" --manifest-base "$BASE"
          done

      - name: Verify with the keys that users have
        if: hashFiles('build/site/*.json') != ''
        env:
          KEYS: ${{ vars.DAGO_PUBLIC_KEYS }}
        run: |
          umask 022
          printf '%s\n' "$KEYS" > build/keys.pub
          .venv/bin/python -m release verify --manifest-base "$BASE" --public-key build/keys.pub

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          [[ "$TAG" =~ ^v[0-9.]+(post[0-9]+)?$ ]] || flags+=(--prerelease)
          [ -f build/site/stable.json ] || flags+=(--latest=false)
          [ ! -d build/site ] || tar -czf dist/site.tar.gz -C build/site .
          for manifest in build/site/*.json; do [ ! -f "$manifest" ] || cp "$manifest" dist; done
          gh release create "$TAG" "${flags[@]}" dist/*
