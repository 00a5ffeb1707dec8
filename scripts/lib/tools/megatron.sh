# megatron-core, to check layouts against. It runs on the tests' PyTorch: TRAINPROF_MEGATRON_PATH is
# a folder for PYTHONPATH that holds this package alone.
# shellcheck shell=bash

pypi_install megatron --no-deps megatron-core==0.16.1
export TRAINPROF_MEGATRON_PATH=$TOOLS/megatron/path
mkdir -p "$TRAINPROF_MEGATRON_PATH"
ln -sfn "$TOOLS"/megatron/lib/python*/site-packages/megatron "$TRAINPROF_MEGATRON_PATH/megatron"
