#!/usr/bin/env bash
# Runs the installed scripts for Slurm as slurmd does: with no search path, and only Slurm's variables.
# The node is the rig's, and the folders that the scripts use are private. scontrol, squeue and logger are stand-ins.
# Usage: tests/slurm/scripts.sh PREFIX
set -euo pipefail
prefix=$(realpath "$1")
rig=$(dirname "$(realpath "$0")")/../rig/rig
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir default run log bin
cat >bin/scontrol <<EOF
#!/bin/sh
if [ "\$1" = show ]; then cat "$work/state"; else echo "\$*" >>"$work/updates"; fi
EOF
printf '#!/bin/sh\ncat >>"%s/syslog"\n' "$work" >bin/logger
# The job that an array is named after is listed with the array's other tasks.
printf '#!/bin/sh\necho "4|other|3|1|x"\necho "3|physics|3|7|a|b c"\n' >bin/squeue
chmod +x bin/*
"$rig" node mi300x node --gpus 2 >/dev/null
# The rig's GPUs start with some errors.
find node -name '*_err_count' -exec sed -i 's/[0-9]\+/0/' {} +
scripts=$prefix/share/smitap/slurm

# slurmd [NAME=VALUE]... SCRIPT. Its exit status goes to $status. The GPUs are hidden by the mounts in $hidden.
hidden=
slurmd() {
    truncate --size=0 updates syslog
    status=0
    # shellcheck disable=SC2016
    "$rig" run node -- unshare --map-root-user --mount sh -ec '
        for folder in $0; do mount -n -t tmpfs none "$folder"; done
        for folder in /etc/default /run /var/log /usr/local/bin; do mount -n --bind "${folder##*/}" "$folder"; done
        exec env -i SLURMD_NODENAME=gpu01 "$@"' "$hidden" "$@" 2>>syslog || status=$?
}
fail() { echo "$1: status $status; updates: $(cat updates); syslog: $(cat syslog)" >&2 && exit 1; }
# The lines of `scontrol show node` that matter.
state() { printf 'NodeName=gpu01 Arch=x86_64\n   Gres=%s\n   State=%s ThreadsPerCore=1\n   %s\n' "${3:-gpu:2}" "$1" "${2:-}" >state; }
leaves_alone() {
    slurmd "$scripts/health.sh"
    if [ "$status" != "$2" ] || [ -s updates ]; then fail "$1"; fi
}
drains() {
    slurmd "$scripts/health.sh"
    grep -q "^update NodeName=gpu01 State=DRAIN Reason=smitap: $2" updates || fail "$1"
}
job() {
    slurmd SLURM_SCRIPT_CONTEXT="$1_slurmd" SLURM_JOB_ID="$2" SLURM_JOB_USER=u1 SLURM_JOB_GPUS=1 "$scripts/$1.sh"
    [ "$status" = 0 ] || fail "the $1"
}

job prolog 4711023
"$rig" advance node 100
job epilog 4711023
# The rig's second GPU draws 523 W.
python3 -c 'import json, sys
record = json.load(sys.stdin)
assert (record["job"], record["user"]) == ("4711023", "u1") and abs(record["energy_j"] - 52300) < 500, record
' <log/smitap-jobs.jsonl || fail "the job's record"

sed "s|/var/log|$work/log|" "$prefix/share/smitap/smitap.logrotate" >rotation
chmod go-w rotation log
PATH=$PATH:/usr/sbin logrotate --force --state rotated rotation
echo 'SMITAP_GPUS="unclosed' >default/smitap
job prolog 2
job epilog 2
if ! grep -q 4711023 log/smitap-jobs.jsonl.1 || [ "$(wc -l <log/smitap-jobs.jsonl)" != 1 ]; then fail "the rotated log"; fi

echo SMITAP_ASK_SLURM=yes >default/smitap
job prolog 3
job epilog 3
grep -qF '"account":"physics","partition":null,"name":"a|b c","array":"3_7"' log/smitap-jobs.jsonl || fail "what squeue says"

state IDLE
printf 'SMITAP_EXPECT_GPUS=2\r\n' >default/smitap
leaves_alone "a sound node" 0
echo SMITAP_EXPECT_GPUS=two >default/smitap
leaves_alone "a mistake in the settings" 2
grep -q expect-gpus syslog || fail "the mistake's message"
echo SMITAP_EXPECT_GPUS=4 >default/smitap
drains "a node that lacks GPUs" "gpus failed"
rm default/smitap

"$rig" pin node 1 pcie_link_width=4
drains "a narrow link" "pcie_link failed on GPU 1"
state IDLE+DRAIN "Reason=new fans on Monday [root@2027-01-01T09:00:00]"
leaves_alone "a node that an administrator has drained" 1
state DOWN "Reason=Not responding [slurm@2027-01-01T09:00:00]"
drains "a sick node that is about to return" "pcie_link failed"
rm state
leaves_alone "a node whose state is unknown" 2

# A copy of a script finds the command in /usr/local/bin.
cp "$scripts/health.sh" "$prefix/bin/smitap" bin
state IDLE
scripts=/usr/local/bin drains "a copy of the script" "pcie_link failed"

hidden="/sys/bus/pci /sys/class /dev/dri"
state IDLE "" "(null)"
leaves_alone "a node without GPUs" 0
if [ ! -e /proc/driver/nvidia ]; then
    state IDLE
    drains "a node that has lost all the GPUs that Slurm knows" "gpus failed"
fi
