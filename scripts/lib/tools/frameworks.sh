# The training frameworks of the slow tests. scripts/test installs them only for that tier.
# shellcheck shell=bash

# On top of PyTorch's environment, which stays as it is, so that pip fetches no second PyTorch.
make_frameworks_venv() {
  "$TOOLS/torch/bin/python" -m venv --system-site-packages "$1" &&
    "$1/bin/python" -I -m pip install -q --disable-pip-version-check --only-binary :all: "${@:2}"
}

install_frameworks() {
  local packages=(accelerate==1.16.0 lightning==2.6.6 megatron-core==0.21.0 transformers==5.27.1
    triton==3.9.0) # megatron-core imports it
  cached frameworks "${packages[*]} (on $(<"$TOOLS/torch/.complete"))" \
    make_frameworks_venv "$TOOLS/frameworks" "${packages[@]}"
  export TRAINPROF_FRAMEWORKS_PYTHON=$TOOLS/frameworks/bin/python
}
