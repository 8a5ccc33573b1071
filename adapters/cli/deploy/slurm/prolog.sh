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

# Slurm discards what a prolog prints.
"$SMITAP" job begin 2>&1 | logger --tag smitap
exit 0
