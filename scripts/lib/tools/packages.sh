# The oldest Python that trainprof serves, for the tests of scripts/package's files. scripts/test
# installs it only for that tier.
# shellcheck shell=bash

prepare_packages() {
  "$ROOT/scripts/package" >&2
  CONDA_OVERRIDE_GLIBC=2.28 conda_install old-python python=3.9 pytorch-cpu=2.7 bash \
    importlib-metadata numpy pip
  export TRAINPROF_OLD_PYTHON=$TOOLS/old-python TRAINPROF_TOOLCHAIN=$TOOLS/toolchain
}
