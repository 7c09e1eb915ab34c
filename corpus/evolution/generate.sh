#!/bin/sh
# A scripted generator. It makes the edits that the model made in this round of
# the change whose folder it is given. Where the model made none, it makes none.
set -eu
edits=$1/round-$DOORBELL_ROUND.patch
if [ -e "$edits" ]; then
	patch -s -p1 -d "$DOORBELL_DRIVER" <"$edits"
fi
