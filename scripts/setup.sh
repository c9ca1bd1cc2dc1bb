# shellcheck shell=bash
# Installs and builds on behalf of the other scripts, which source this file. Whatever is already
# there is left alone, and whatever is not is named before it is installed.
#
#   CMAKE_PREFIX_PATH  where to look first for LLVM 22
#   HKC_BUILD          the build folder, build/ by default
#   HKC_PYTHON         a Python that has requirements-dev.txt, in place of .venv/
#   HKC_TEST_TORCH     if set, install PyTorch too, so that its tests run

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
HKC_BUILD=$(realpath -m "${HKC_BUILD:-build}")
export HKC_BUILD

say() { printf '==> %s\n' "$*"; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"
  elif has sudo; then sudo "$@"
  else die "this needs root, and there is no sudo: $*"
  fi
}

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

# The prefix of an LLVM 22 that has Clang, LLD and MLIR, if there is one.
llvm_prefix() {
  local prefixes config prefix
  IFS=':;' read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for config in "${prefixes[@]/%//bin/llvm-config}" llvm-config-22 llvm-config; do
    [[ $("$config" --version 2>/dev/null) == 22.* ]] || continue
    prefix=$("$config" --prefix)
    if ls "$prefix"/include/{clang/Tooling,lld/Common,mlir/IR} "$prefix"/bin/mlir-tblgen \
      "$prefix"/lib*/libclang-cpp.so &>/dev/null; then
      echo "$prefix"
      return
    fi
  done
}

# Some releases have no LLVM 22 of their own, and get it from the LLVM project.
add_llvm_repository() {
  local release key=/usr/share/keyrings/llvm.asc
  release=$(sed -n 's/^\(UBUNTU\|VERSION\)_CODENAME=//p' /etc/os-release | tail -n 1)
  say "This system's packages lack LLVM 22. Adding apt.llvm.org to /etc/apt/sources.list.d."
  apt_install ca-certificates curl
  as_root curl -fsSL -o "$key" https://apt.llvm.org/llvm-snapshot.gpg.key
  echo "deb [signed-by=$key] https://apt.llvm.org/$release/ llvm-toolchain-$release-22 main" |
    as_root tee /etc/apt/sources.list.d/llvm-22.list >/dev/null
  as_root apt-get update -qq
}

# Installs those of the named packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! has apt-get; then
    say "There is no apt here. Going on, in the hope that this system has: ${missing[*]}"
    return
  fi
  say "Installing with apt: ${missing[*]}"
  as_root apt-get update -qq || say "Some package lists could not be updated."
  if [[ ${missing[*]} == *-22* && -z $(apt-cache madison libmlir-22-dev) ]]; then
    add_llvm_repository
  fi
  apt_install "${missing[@]}"
}

# install_tools [test]: what building needs, and what the tests and linters need besides.
install_tools() {
  local prefix packages=(g++ zlib1g-dev libzstd-dev)
  has cmake || packages+=(cmake)
  has ninja || packages+=(ninja-build)
  prefix=$(llvm_prefix)
  if [[ -z $prefix || $prefix == /usr/lib/llvm-22 ]]; then
    packages+=(clang-22 lld-22 llvm-22-dev libclang-22-dev libclang-cpp22-dev liblld-22-dev
      libmlir-22-dev mlir-22-tools)
    [ $# = 0 ] || packages+=(llvm-22-tools libclang-rt-22-dev clang-format-22 clang-tidy-22)
  fi
  [ $# = 0 ] || packages+=(git shellcheck libgtest-dev libamdhip64-dev openmpi-bin python3-venv)
  install_packages "${packages[@]}"
  # Not every release has it, and the tests that need a browser are skipped without one.
  if [[ $# != 0 && -n $(apt-cache madison chromium-headless-shell 2>/dev/null) ]] && ! has chromium; then
    install_packages chromium-headless-shell
  fi
  HKC_LLVM=$(llvm_prefix)
  [ -n "$HKC_LLVM" ] || die "found no LLVM 22 with Clang, LLD and MLIR; name it in CMAKE_PREFIX_PATH"
  export HKC_LLVM
}

install_python() {
  if [ -z "${HKC_PYTHON:-}" ]; then
    HKC_PYTHON=$PWD/.venv/bin/python
    if ! cmp -s requirements-dev.txt .venv/installed.txt; then
      say "Installing with pip, into .venv/: $(sed 's/#.*//' requirements-dev.txt | xargs)"
      python3 -m venv .venv
      "$HKC_PYTHON" -m pip install -q --disable-pip-version-check --no-compile -r requirements-dev.txt
      cp requirements-dev.txt .venv/installed.txt
    fi
  fi
  PATH=$(dirname "$HKC_PYTHON"):$PATH
}

# PyTorch takes 5 GB, so its tests are skipped where it is neither installed nor asked for.
install_torch() {
  [ -n "${HKC_TEST_TORCH:-}" ] || return 0
  "$HKC_PYTHON" -c 'import importlib.util as u; exit(u.find_spec("torch") is None)' && return
  say "Installing with pip, during the build: torch"
  "$HKC_PYTHON" -m pip install -q --disable-pip-version-check --no-compile --no-cache-dir \
    torch==2.11.0 # The release that uses requirements-dev.txt's Triton.
}

# The oldest ROCm loader that hkc supports, which a test gives our code objects. Debian's knows none
# of our chips.
install_comgr() {
  [[ -z ${HKC_COMGR:-} && ! -e $HKC_BUILD/rocm/lib/libamd_comgr.so ]] && has micromamba || return 0
  say "Installing with micromamba, into $HKC_BUILD/rocm/: rocm-comgr"
  micromamba create -q -y -p "$HKC_BUILD/rocm" -c conda-forge rocm-comgr=6.0.2 ||
    say "That failed, so the test that needs it is skipped."
}

# configure [CMAKE OPTION]...
configure() {
  say "Building in $HKC_BUILD, with the LLVM in $HKC_LLVM"
  [ -f "$HKC_BUILD/CMakeCache.txt" ] || set -- -G Ninja "$@"
  cmake -S . -B "$HKC_BUILD" --log-level=WARNING -DCMAKE_PREFIX_PATH="$HKC_LLVM" "$@"
}

# Leaves the tests out of a new build folder, and an existing one as it is.
configure_for_use() {
  if [ -f "$HKC_BUILD/CMakeCache.txt" ]; then configure; else configure -DHKC_BUILD_TESTS=OFF; fi
}

# shellcheck disable=SC2120
build() { cmake --build "$HKC_BUILD" --parallel "$(nproc)" "$@"; }

# Everything that the tests and the linters need.
prepare_development() {
  install_tools test
  install_python
  install_comgr
  install_torch &
  configure -DHKC_BUILD_TESTS=ON
  build
  wait $!
}
