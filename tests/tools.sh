# shellcheck shell=bash
# Finds or installs the programs that the tests and the demo run. Source this file.

tools_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.tools
kubernetes_version=1.34

# conda_package PROGRAM: prints the conda-forge package that holds it.
conda_package() {
  case $1 in
    kube-*) echo "kubernetes-server=$kubernetes_version" ;;
    kubectl) echo "kubernetes-client=$kubernetes_version" ;;
    *) echo "$1" ;;
  esac
}

# require_tools PROGRAM...: puts each on PATH, from KUBEBUILDER_ASSETS, PATH itself or .tools/, in
# that order. Installs the missing ones into .tools/.
require_tools() {
  export PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$tools_dir/conda/bin

  local program missing=() packages=() action=create
  for program in "$@"; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  ((${#missing[@]})) || return 0

  if ! command -v micromamba >/dev/null; then
    echo "Missing programs: ${missing[*]}" >&2
    echo "Put them on PATH or in \$KUBEBUILDER_ASSETS (Kubernetes $kubernetes_version), or install" >&2
    echo "micromamba, which then fetches them from conda-forge into $tools_dir." >&2
    return 1
  fi

  mapfile -t packages < <(for program in "${missing[@]}"; do conda_package "$program"; done | sort -u)
  [[ -d $tools_dir/conda/conda-meta ]] && action=install
  echo "Installing ${packages[*]} from conda-forge into $tools_dir" >&2
  micromamba "$action" --yes --quiet --prefix "$tools_dir/conda" \
    --override-channels --channel conda-forge "${packages[@]}" >&2
}

# require_cargo_deb: puts cargo-deb on PATH. conda-forge lacks it, so it is built into .tools/.
require_cargo_deb() {
  export PATH=$PATH:$tools_dir/bin
  command -v cargo-deb >/dev/null ||
    cargo install --debug --locked --no-default-features --root "$tools_dir" cargo-deb@3.8.0 >&2
}

# require_python NAME REQUIREMENTS: keeps a virtual environment in .tools/NAME equal to a requirements file.
require_python() {
  local environment=$tools_dir/$1
  cmp --silent "$2" "$environment/requirements.txt" && return
  python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet --requirement "$2"
  cp "$2" "$environment/requirements.txt"
}

# use_binaries PROFILE: builds granary and granary-agent, unless GRANARY_BIN_DIR names a folder that
# has them, and leaves their folder in bin_dir.
use_binaries() {
  bin_dir=${GRANARY_BIN_DIR:-}
  if [[ -z $bin_dir ]]; then
    local manifest=${tools_dir%/*}/Cargo.toml
    cargo build --manifest-path "$manifest" --locked --workspace --bins --profile "$1"
    bin_dir=$(cargo metadata --manifest-path "$manifest" --no-deps --format-version 1 |
      sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/${1/dev/debug}
  fi
  bin_dir=$(cd "$bin_dir" && pwd)
}
