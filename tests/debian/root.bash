# Roots of Debian 13, for scripts that run as root from the project's folder.
# shellcheck shell=bash

# make_root FOLDER [PACKAGE...]: a new one, with the least that Debian has and these packages.
make_root() {
  [ "$(id -u)" -eq 0 ] || { echo "${0##*/}: this needs root" >&2 && exit 2; }
  scripts/install-packages debootstrap
  rm -rf --one-file-system "$1"
  debootstrap --variant=minbase trixie "$1" "$(scripts/debian-mirror)" >/dev/null
  # The root uses this machine's mirror, and so needs apt's settings for it, such as a proxy.
  apt-config dump Acquire | grep -v IndexTargets >"$1/etc/apt/apt.conf.d/mirror"
  # A server's package must not start it.
  printf '#!/bin/sh\nexit 101\n' >"$1/usr/sbin/policy-rc.d"
  chmod +x "$1/usr/sbin/policy-rc.d"
  [ $# -eq 1 ] || inside "$1" apt-get install -qq --yes --no-install-recommends "${@:2}" >/dev/null
}

# inside FOLDER COMMAND...: its mounts and processes end with it. Tests make namespaces, which a
# plain chroot forbids.
inside() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --mount --pid --fork --kill-child bash -ec '
    mount --bind "$0" "$0" && cd "$0"
    mount --types proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
    pivot_root . mnt && umount --lazy /mnt && cd /
    env --ignore-environment HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
      PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"' "$@"
}
