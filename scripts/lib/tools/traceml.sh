# TraceML, a peer in the benchmarks. Only scripts/bench installs it.
# shellcheck shell=bash

install_traceml() {
  local package=traceml-ai==0.5.0
  cached traceml "$package (on $(<"$TOOLS/torch/.complete"))" \
    make_frameworks_venv "$TOOLS/traceml" "$package"
}
