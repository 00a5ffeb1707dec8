# Google's pprof, for the tests of `trainprof export`. Go carries it, and up to 1.22 as a built
# program with no telemetry.
# shellcheck shell=bash

conda_install go --no-deps go=1.22
TRAINPROF_PPROF=$(find "$TOOLS/go" -path '*/pkg/tool/*' -name pprof -print -quit)
export TRAINPROF_PPROF
