#!/usr/bin/env bash
# The Python package: its linters, its wheel in a new environment in the rig, and the trainers.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
package=$root/adapters/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# conda-forge's PyTorch for the CPU is a download of 190 MB, and PyPI's one of several GB. It installs meanwhile.
torch=(python=3.11 'pytorch=2.13.0=cpu_generic*')
trainers=(transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6 tensorboard==2.22.0 pytest==9.2.0)
training=${XDG_CACHE_HOME:-$HOME/.cache}/smitap/training-$(cksum <<<"${torch[*]} ${trainers[*]}" | cut -d' ' -f1)
install_trainers() {
    [ ! -e "$training/complete" ] || return 0
    rm -rf "$training"
    micromamba create --quiet --yes --no-pyc --prefix "$training" --channel conda-forge "${torch[@]}"
    "$training/bin/pip" -q install --no-compile --root-user-action=ignore "${trainers[@]}"
    touch "$training/complete"
}
command -v micromamba >/dev/null || { echo "this check needs micromamba, which installs PyTorch" >&2 && exit 1; }
install_trainers &
installing=$!

tools=$root/target/python-tools
python3 -m venv "$tools"
"$tools/bin/pip" -q install maturin==1.17.3 ruff==0.14.0
export PATH=$tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1

cargo fmt --package smitap-python --check
cargo clippy --locked --package smitap-python --features module --no-deps -- -D warnings
ruff check "$package"
ruff format --check "$package"

# shellcheck source=.ci/builds.sh
source .ci/builds.sh

echo "the wheel, which pip builds from a git URL"
git init --quiet "$work/repository"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/repository"
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=ci -c user.email=ci@localhost commit --quiet --message "The tree under test"
cd "$work"
pip -q wheel --no-build-isolation --wheel-dir wheels "git+file://$work/repository#subdirectory=adapters/python"
python3 -m venv environment
environment/bin/pip -q install --no-index wheels/smitap-*-abi3-*.whl
environment/bin/pip -q install pytest==9.2.0 pandas==3.1.2 polars==2.2.0 pyarrow==27.0.0 matplotlib==3.11.2 mypy==1.18.2

echo "the files for systemd, Slurm, Prometheus and logrotate"
diff -r --exclude=smitap.service "$root/adapters/cli/deploy" environment/share/smitap
cmp {"$root/adapters/cli/deploy",environment/lib/systemd/system}/smitap.service
"$root/tests/slurm/scripts.sh" environment

echo "its types and its tests"
environment/bin/mypy --strict --package smitap --config-file "$package/pyproject.toml"
environment/bin/mypy --strict "$root/tests/bench/python.py"
environment/bin/stubtest smitap._native
"$root/tests/rig/rig" node mi300x node --gpus 2 >/dev/null
SMITAP_RIG_NODE=$work/node "$root/tests/rig/rig" run node -- timeout 600 environment/bin/pytest -q -p no:cacheprovider "$package/tests" \
    --ignore "$package/tests/training"

echo "PyTorch, Transformers and Lightning"
wait $installing
pip -q install --no-index --target trained wheels/smitap-*.whl
PYTHONPATH=$work/trained "$training/bin/python" -m pytest -q -p no:cacheprovider --confcutdir "$package/tests/training" "$package/tests/training"
