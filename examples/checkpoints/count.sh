#!/bin/sh
#PBS -c w=10
#PBS -j oe
# Counts to $LAST, and goes on from its last checkpoint after a requeue.

count=0
if [ "$BATCHYARD_CHECKPOINT_RESUME" ]; then
    read -r count < "$BATCHYARD_CHECKPOINT_DIR/count"
    echo "resuming from $count"
fi

save() {
    # A name that starts with a dot does not count as a checkpoint, so half of one is never read.
    echo "$count" > "$BATCHYARD_CHECKPOINT_DIR/.count"
    mv "$BATCHYARD_CHECKPOINT_DIR/.count" "$BATCHYARD_CHECKPOINT_DIR/count"
    rm -f "$BATCHYARD_CHECKPOINT_REQUEST"
}
[ "$BATCHYARD_CHECKPOINT_SIGNAL" ] && trap save "$BATCHYARD_CHECKPOINT_SIGNAL"

echo "counting"
while [ "$count" -lt "${LAST:-1000}" ]; do
    sleep 0.1 # The shell runs a trap between commands, so each should be short.
    count=$((count + 1))
done
echo "counted to $count"
