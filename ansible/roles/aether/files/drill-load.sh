#!/bin/sh
# drill-load.sh start|audit AETHER DIR SECONDS
#
# start leaves a publisher of numbers and a subscriber running, and returns once
# messages flow. audit ends them, and compares what was acked with what came.
# They also end when DIR is deleted, or after four times SECONDS.
set -eu
verb=$1 aether=$2 dir=$3 seconds=$4
subject=drill.${dir##*/}
cd "$dir"

fail() {
	echo "$1"
	cat ./*.log
	exit 1
}

# await WHAT COMMAND...
await() {
	what=$1 deadline=$(($(date +%s) + seconds))
	shift
	until "$@"; do
		[ "$(date +%s)" -lt "$deadline" ] || fail "Gave up waiting for $what."
		sleep 0.1
	done
}

numbers() {
	n=0
	while [ -e "$dir/publish" ] && [ $n -lt $((seconds * 400)) ]; do
		seq $((n + 1)) $((n += 10))
		sleep 0.1
	done
	echo end
}

load() {
	"$aether" sub "$subject" --from start >received 2>sub.log &
	subscriber=$! status=0
	numbers | "$aether" pub "$subject" --lines --print-acked --ack-timeout "${seconds}s" >acked 2>pub.log || status=$?
	echo $status >status
	tenths=0
	while [ -d "$dir" ] && [ $((tenths += 1)) -lt $((seconds * 10)) ]; do
		sleep 0.1
	done
	kill $subscriber
}

flows() {
	[ ! -e status ] || fail "The publisher ended early."
	[ -s acked ] && [ -s received ]
}

case $verb in
start)
	: >publish
	# It must outlive this SSH session, and hold none of its streams.
	cp "$0" load.sh
	setsid sh load.sh load "$aether" "$dir" "$seconds" </dev/null >load.log 2>&1 &
	await "the first message" flows
	;;
load)
	load
	;;
audit)
	rm publish
	await "the last ack" test -s status
	[ "$(cat status)" = 0 ] || fail "The publisher failed."
	count=$(wc -l <acked)
	await "the subscriber to get all $count messages" grep -qx end received
	cmp acked received || fail "The subscriber did not get just what was acked."
	timeout "$seconds" "$aether" sub "$subject" --from start --count "$count" >replayed 2>replay.log || fail "The replay failed."
	cmp acked replayed || fail "The recovered broker does not hold just what was acked."
	echo "$count messages were acked. A live subscriber and a replay each got all of them, once and in order."
	;;
esac
