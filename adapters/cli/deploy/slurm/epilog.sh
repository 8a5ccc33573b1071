#!/bin/sh
# Slurm's Epilog: appends the job's energy to a log, as one line of JSON. It never fails, which would drain the node.
export PATH=/usr/local/bin:/usr/bin:/bin
# In PREFIX/share/smitap/slurm, this script uses the command of its own prefix. A copy of it uses the search path.
script=$(realpath "$0")
SMITAP=${SMITAP:-$(realpath -eq "${script%/share/smitap/slurm/*}/bin/smitap" || echo smitap)}
settings=$([ ! -r /etc/default/smitap ] || tr -d "\r" </etc/default/smitap)
set -a
# With `command`, a mistake in the settings does not end the script.
command eval "$settings"
set +a

# The job is ended before the log is opened, so that a log that cannot be written leaves no GPU held.
{
    summary=$("$SMITAP" job end --json)
    [ -z "$summary" ] || printf '%s\n' "$summary" >>"${SMITAP_JOBS_LOG:-/var/log/smitap-jobs.jsonl}"
} 2>&1 | logger --tag smitap
exit 0
