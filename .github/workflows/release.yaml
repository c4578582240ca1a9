# Builds the wheel, the chart and the image from a version tag, and attaches them to the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4

      - name: Check the tag
        run: |
          version=$(python -c 'import fencing; print(fencing.__version__)')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but fencing/__init__.py has the version $version." >&2
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"

      - name: Build the wheel
        run: |
          python -m pip install --constraint requirements-dev.txt build
          python -m build --outdir dist

      - name: Build the chart
        run: |
          helm lint --strict daemonset/chart
          helm package daemonset/chart --destination dist
          test -f "dist/node-fencing-$VERSION.tgz"

      - name: Build the image
        run: |
          docker build --tag "node-fencing:$VERSION" .
          test "$(docker run --rm --network none "node-fencing:$VERSION" --version)" = "fencing $VERSION"
          docker save --output "dist/node-fencing-$VERSION-image.tar" "node-fencing:$VERSION"

      - name: List the checksums
        working-directory: dist
        run: sha256sum node* > SHA256SUMS

      - uses: actions/upload-artifact@v4
        with:
          name: node-fencing-${{ env.VERSION }}
          path: dist
          if-no-files-found: error
