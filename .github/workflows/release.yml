name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(uv version --short)"
      - run: uv build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/crabfleet-*

  try-client:
    needs: build
    strategy:
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: astral-sh/setup-uv@v6
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Install the wheel, and run it
        shell: bash
        run: |
          uv tool install --python 3.11 ./*.whl
          crabfleet="$(uv tool dir --bin)/crabfleet"
          "$crabfleet" --version
          # With no server there, a command that loads whole ends with status 5.
          status=0
          "$crabfleet" attach IS-101 --api http://127.0.0.1:9 --token none </dev/null || status=$?
          test "$status" = 5

  publish:
    needs: try-client
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" crabfleet-* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
