#!/bin/sh
# Replays the driver's history into the current folder, with the doorbell that is on the PATH.
set -eu
EXAMPLE=$(cd "$(dirname "$0")" && pwd)
export EXAMPLE

change() {
	name=$1
	shift
	doorbell regen --generator "sh \"\$EXAMPLE/generate.sh\" \"\$EXAMPLE/$name\"" \
		--plan "$EXAMPLE/$name/driver.plan" --profile "$EXAMPLE/drive.profile" --out "$name" "$@"
}

doorbell spec print | grep -v '^ *joined in' >no-joins.spec
doorbell spec print | sed 's/fua in 0 .. req.durable.*/fua = 0/' >no-fua.spec

change 0-first --spec no-joins.spec --modules "$EXAMPLE/driver.modules"
change 1-joins --previous 0-first --workload "$EXAMPLE/log.workload"
change 2-no-fua --previous 1-joins --workload "$EXAMPLE/log.workload" --spec no-fua.spec
change 3-incident --previous 2-no-fua --workload "$EXAMPLE/log.workload" --spec no-fua.spec --incident "$EXAMPLE/3-incident"
