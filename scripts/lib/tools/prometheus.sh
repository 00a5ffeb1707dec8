# promtool, which checks the file of --prometheus-file. conda-forge's prometheus lacks it, and
# installing Debian's would start a server, so the one program is taken out of the package.
# shellcheck shell=bash

unpack_promtool() {
  apt_prepare promtool
  local package=prometheus
  # Later releases package it alone.
  if apt-cache show promtool 2>/dev/null | grep -qx 'Package: promtool'; then package=promtool; fi
  mkdir -p "$1" && (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package") &&
    dpkg-deb --fsys-tarfile "$1"/*.deb | tar -x -C "$1" --strip-components=2 ./usr/bin/promtool &&
    rm "$1"/*.deb
}

if ! have promtool && have apt-get; then
  cached prometheus promtool unpack_promtool "$TOOLS/prometheus"
  export PATH=$PATH:$TOOLS/prometheus/bin
fi
