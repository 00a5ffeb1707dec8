# Slurm, Open MPI and MPICH's launcher, for the tests of many nodes. Slurm and munge are unpacked,
# not installed: their packages would add users, and start daemons now and at each boot. MPICH is
# too, as it would take the name mpirun.
# shellcheck shell=bash

# unpack_debs FOLDER PACKAGE...
unpack_debs() {
  local deb libraries
  apt_prepare "${*:2}"
  # Slurm's own library has a version in its name.
  mapfile -t libraries < <(apt-cache depends "${@:2}" | grep -o 'libslurm[0-9][0-9a-z]*' | sort -u)
  mkdir -p "$1/debs" &&
    (cd "$1/debs" && apt-get -qq download "${@:2}" "${libraries[@]}") || return
  for deb in "$1"/debs/*.deb; do dpkg-deb -x "$deb" "$1" || return; done
  rm -r "$1/debs"
}

if have apt-get; then
  apt_install iproute2 libmunge2 openmpi-bin
  cluster_packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge mpich)
  cached clusters "${cluster_packages[*]}" unpack_debs "$TOOLS/clusters" "${cluster_packages[@]}"
fi
export TRAINPROF_CLUSTER_TOOLS=$TOOLS/clusters
