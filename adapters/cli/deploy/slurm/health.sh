#!/bin/sh
# Slurm's HealthCheckProgram: drains the node if a check fails. Resuming it is left to a person.
PATH=/usr/local/bin:/usr/bin:/bin
set -a
# shellcheck source=/dev/null
[ -r /etc/default/smitap ] && . /etc/default/smitap
set +a

# Slurm kills this script after 60 s, so a check that hangs must be given up before that.
failures=$(timeout 45 "${SMITAP:-smitap}" health ${SMITAP_EXPECT_GPUS:+--expect-gpus "$SMITAP_EXPECT_GPUS"} "$@" 2>&1 >/dev/null)
case $? in
0) exit 0 ;;
1) reason=$(printf '%s\n' "$failures" | head -n 1 | tr -d '"') ;;
124) reason="smitap: the GPUs do not answer" ;;
*)
    # A mistake in the set-up says nothing about the GPUs.
    printf '%s\n' "$failures" | logger --tag smitap
    exit 2
    ;;
esac
scontrol update NodeName="${SLURMD_NODENAME:-$(uname -n | cut -d . -f 1)}" State=DRAIN Reason="$reason"
exit 1
