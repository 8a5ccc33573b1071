#!/bin/sh
# Slurm's Prolog: notes the energy counters of the job's GPUs. It never fails, which would drain the node.
export PATH=/usr/local/bin:/usr/bin:/bin
# In PREFIX/share/smitap/slurm, this script uses the command of its own prefix. A copy of it uses the search path.
script=$(realpath "$0")
SMITAP=${SMITAP:-$(realpath -eq "${script%/share/smitap/slurm/*}/bin/smitap" || echo smitap)}
settings=$([ ! -r /etc/default/smitap ] || tr -d "\r" </etc/default/smitap)
set -a
# With `command`, a mistake in the settings does not end the script.
command eval "$settings"
set +a

# Slurm gives a node's prolog neither the job's name nor its array task. Asking for them is a call to the controller.
if [ "${SMITAP_ASK_SLURM:-}" = yes ]; then
    IFS='|' read -r account array task name <<END
$(timeout 3 squeue --noheader --jobs "${SLURM_JOB_ID:-}" --format '%A|%a|%F|%K|%j' | sed -n "s/^${SLURM_JOB_ID:-}|//p")
END
    export SLURM_JOB_NAME="$name"
    [ "$account" = "(null)" ] || export SLURM_JOB_ACCOUNT="${SLURM_JOB_ACCOUNT:-$account}"
    [ "$task" = N/A ] || export SLURM_ARRAY_JOB_ID="$array" SLURM_ARRAY_TASK_ID="$task"
fi

# Slurm discards what a prolog prints.
"$SMITAP" job begin 2>&1 | logger --tag smitap
exit 0
