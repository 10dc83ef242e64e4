#!/bin/sh
# The second step runs if the first succeeds: `batchyard run steps.ll`, or `llsubmit steps.ll`.
# @ job_name = steps
# @ output = $(step_name).$(jobid).out
# @ error = $(step_name).$(jobid).out
# @ wall_clock_limit = 00:01:00
# @ step_name = prepare
# @ queue
# @ step_name = total
# @ dependency = (prepare == 0)
# @ queue
set -e

case $LOADL_STEP_NAME in
prepare)
    seq 100 > numbers.txt
    echo "prepare wrote 100 numbers"
    ;;
total)
    awk '{ sum += $1 } END { print "total read them: the sum is", sum }' numbers.txt
    rm numbers.txt
    ;;
esac
