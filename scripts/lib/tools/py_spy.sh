# py-spy, a peer in the benchmarks. Only scripts/bench installs it.
# shellcheck shell=bash

install_py_spy() {
  pypi_install py-spy py-spy==0.4.3
  export PATH=$PATH:$TOOLS/py-spy/bin
}
