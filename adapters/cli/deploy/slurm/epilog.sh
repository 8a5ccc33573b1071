#!/bin/sh
# Slurm's Epilog: appends the job's energy to a log, as one line of JSON. It never fails, which would drain the node.
PATH=/usr/local/bin:/usr/bin:/bin
set -a
# shellcheck source=/dev/null
[ -r /etc/default/smitap ] && . /etc/default/smitap
set +a

# The job is ended before the log is opened, so that a log that cannot be written leaves no GPU held.
{
    summary=$("${SMITAP:-smitap}" job end --json)
    [ -z "$summary" ] || printf '%s\n' "$summary" >>"${SMITAP_JOBS_LOG:-/var/log/smitap-jobs.jsonl}"
} 2>&1 | logger --tag smitap
exit 0
