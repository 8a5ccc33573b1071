#!/bin/sh
# Slurm's HealthCheckProgram: drains the node if a check fails. Resuming it is left to a person.
export PATH=/usr/local/bin:/usr/bin:/bin
# In PREFIX/share/smitap/slurm, this script uses the command of its own prefix. A copy of it uses the search path.
script=$(realpath "$0")
SMITAP=${SMITAP:-$(realpath -eq "${script%/share/smitap/slurm/*}/bin/smitap" || echo smitap)}
settings=$([ ! -r /etc/default/smitap ] || tr -d "\r" </etc/default/smitap)
set -a
# With `command`, a mistake in the settings does not end the script.
command eval "$settings"
set +a

node=${SLURMD_NODENAME:-$(uname -n | cut -d . -f 1)}

# A mistake in the set-up says nothing about the GPUs, so it drains nothing.
give_up() {
    printf '%s\n' "$1" | logger --tag smitap
    exit 2
}

# A process that is stuck in the driver cannot be killed, and would keep a pipe open. So its messages go to a file.
messages=$(mktemp) || give_up "health.sh cannot make a temporary file"
trap 'rm -f "$messages"' EXIT
# Slurm kills this script after 60 s, so a check that hangs must be given up before that.
timeout --kill-after=2 30 "$SMITAP" health ${SMITAP_EXPECT_GPUS:+--expect-gpus "$SMITAP_EXPECT_GPUS"} "$@" >/dev/null 2>"$messages"
status=$?
reason=$(head -n 1 "$messages" | tr -d '"')
case $status in
0) exit 0 ;;
1 | 124 | 137) reason=${reason:-smitap: the GPUs do not answer} ;;
*) give_up "$(cat "$messages")" ;;
esac

described=$(scontrol show node "$node" 2>&1) || give_up "$reason; but the node's state is unknown: $described"
says() { printf '%s\n' "$described" | grep -Eq "$1"; }

# Slurm runs one program on all nodes, also on those that have no GPUs or another maker's.
if [ "$reason" = "smitap: gpus failed: GPUs found: 0" ]; then
    says 'Gres=([^ ]*,)?gpu' || exit 0
    for other in /proc/driver/nvidia /dev/dri/renderD*; do [ ! -e "$other" ] || exit 0; done
fi

# A node that is out of service keeps its reason, unless Slurm would bring it back by itself when it responds.
if says '(^| )State=[^ ]*(DRAIN|DOWN|FAIL)' && ! says 'Reason=Not responding'; then
    exit 1
fi
refusal=$(scontrol update NodeName="$node" State=DRAIN Reason="$reason" 2>&1) || give_up "$reason; but the node is not drained: $refusal"
exit 1
