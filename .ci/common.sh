# Shared by the checks, which make runs from the top folder with .venv/bin on PATH.
# They build and install only in $work, a temporary folder outside the checkout.
set -euo pipefail

top=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Copy the sources to $work/source, without what earlier builds left among them.
copy_sources() {
    rm -rf "$work/source"
    mkdir "$work/source"
    tar -c --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ --exclude=_kernels.c \
        --exclude=docs/generated CHANGELOG.md CONTRIBUTING.md LICENSE MANIFEST.in Makefile README.md \
        pyproject.toml setup.py benchmarks docs examples src tests | tar -x -C "$work/source"
}

# Build the package into $work/site, with the caller's CC, CFLAGS and LDFLAGS.
build_variant() {
    copy_sources
    rm -rf "$work/site"
    python -m pip install --quiet --no-deps --no-compile --target "$work/site" "$work/source"
}

# test_variant INSTRUCTION_SET PYTEST_ARGUMENTS...
test_variant() {
    PYTHONPATH="$work/site" python .ci/pytest_on_build.py "$work/site" "$@"
}

only_on_x86() {
    if [ "$(uname -m)" != x86_64 ]; then
        echo "Skipped: this check needs an x86-64 machine."
        exit 0
    fi
}
