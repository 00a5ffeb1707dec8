# Each CPython whose stacks trainprof reads.
# shellcheck shell=bash

for minor in 9 10 11 12 13 14 15; do
  conda_install "python3.$minor" --no-deps "python=3.$minor"
done
export TRAINPROF_PYTHONS=$TOOLS
