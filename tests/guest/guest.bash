# Runs integration tests in an emulated machine, the guest. A script sources this from the project's
# root, and calls choose_tests, lay_out, pack and boot in turn. It describes the machine with:
#
#   qemu     an array: the emulator and its options
#   kernel   the kernel's image
#   sysroot  the user land, from scripts/fetch-sysroot
#   triple   the prefix of its binutils
#   build    the folder in which its heapspy was built
#   guest    a folder for the guest's files and logs, which is emptied
#
# shellcheck disable=SC2034,SC2154  # These variables are shared with that script.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/heapspy
guest_tools=(cpio python3-jsonschema python3-pytest python3-pytest-timeout)

# listed LIST KIND [PREFIX]: the second word of each line that starts with KIND.
listed() { awk -v kind="$2" -v before="${3:-}" '$1 == kind { print before $2 }' "$1"; }

# choose_tests LIST [PYTEST_ARGUMENT...]: the arguments, if any, replace the list's tests.
choose_tests() {
  tests=("${@:2}")
  [ ${#tests[@]} -gt 0 ] || mapfile -t tests < <(listed "$1" test tests/integration/ &&
    listed "$1" skip --deselect=tests/integration/)
}

# lay_out PATH...: puts the project in $guest/root, with the programs in these paths as its targets.
lay_out() {
  rm -rf "$guest"
  mkdir -p "$guest"/root/{dev,proc,sys,tmp,results,heapspy/{build/tests/targets,docs,tests}}
  local project=$guest/root/heapspy
  cp -r tests/{conftest.py,integration,support,targets} "$project/tests"
  cp setup.cfg "$project"
  cp docs/report.schema.json "$project/docs"
  "$triple-strip" -o "$project/build/heapspy" "$build/heapspy"
  find "$@" -type f -executable -exec cp --target-directory "$project/build/tests/targets" {} +
  cp tests/guest/init "$guest/root"
  printf '%s\n' "${tests[@]}" >"$guest/root/arguments"
  # Under emulation, compiling the Python code would take longer than most tests do.
  /usr/bin/python3 -m compileall -qq -x '/(test|pygments/lexers)/' "$sysroot"/usr/lib/python3*
  (cd "$project" && /usr/bin/python3 -m pytest --collect-only "${tests[@]}" >"$guest/tests.log") ||
    { cat "$guest/tests.log" && return 1; }
}

# The guest's files: the sysroot, less what only a compiler needs, and then $guest/root.
pack() {
  {
    (cd "$sysroot" && find bin lib* usr \( -path usr/include -o -path usr/share -o -name '*.a' \
      -o -path usr/lib/debug -o -name gconv \) -prune -o -print | cpio --quiet --create --format newc)
    (cd "$guest/root" && find . | cpio --quiet --create --format newc)
  } | gzip --fast >"$guest/initrd"
  rm -r "${guest:?}/root/usr"
  ln --symbolic "$sysroot"/{lib,usr} "$guest/root"
}

# boot KERNEL_PARAMETER...: fails unless the tests pass. The machine has only loopback.
boot() {
  # With one processor, time goes by the count of instructions, however busy this machine is.
  local processors=(-icount "shift=0,sleep=off")
  [ "${PROCESSORS:-1}" -le 1 ] || processors=(-smp "$PROCESSORS")
  # A tmpfs may take only half of the smallest machine's memory, which its files do not fit in.
  timeout 3h "${qemu[@]}" "${processors[@]}" -nic none -display none -monitor none -serial stdio \
    -no-reboot -kernel "$kernel" -initrd "$guest/initrd" \
    -append "$* rootfstype=ramfs init=/init quiet panic=-1 transparent_hugepage=madvise" </dev/null |
    sed --unbuffered 's/\r$//' | tee "$guest/console.log" | sed --unbuffered '/^results: /d'
  sed -n 's/^results: //p' "$guest/console.log" | base64 --decode |
    tar --extract --gzip --directory "$guest/root/results"
  grep -qx 'pytest ended with 0' "$guest/console.log"
}
