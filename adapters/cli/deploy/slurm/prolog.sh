#!/bin/sh
# Slurm's Prolog: notes the energy counters of the job's GPUs. It never fails, which would drain the node.
PATH=/usr/local/bin:/usr/bin:/bin
set -a
# shellcheck source=/dev/null
[ -r /etc/default/smitap ] && . /etc/default/smitap
set +a

# Slurm discards what a prolog prints.
"${SMITAP:-smitap}" job begin 2>&1 | logger --tag smitap
exit 0
