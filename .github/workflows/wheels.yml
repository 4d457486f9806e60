name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Put clang-cl and the Windows SDK on the path
        if: runner.os == 'Windows'
        uses: ilammy/msvc-dev-cmd@v1
      - name: Build, repair and test (configured in pyproject.toml)
        run: pipx run "cibuildwheel>=4.4,<5" --output-dir wheelhouse
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.15
            3.11
      - name: Build the sdist, and install hornbeam in each way that a user can
        run: |
          sudo apt-get update && sudo apt-get install -y ccache
          python -m pip install --upgrade pip
          python -m pip install --group package
          .ci/package python3.11 python3.15
      - uses: actions/upload-artifact@v6
        with:
          name: dist-sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  checks:
    if: github.ref_type == 'tag' # a branch runs them by itself
    uses: ./.github/workflows/checks.yml

  publish:
    if: github.ref_type == 'tag' && github.event_name == 'push'
    needs: [wheels, sdist, checks]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for PyPI's trusted publishing
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Check that the tag is the package's version
        run: ls "dist/hornbeam-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1
