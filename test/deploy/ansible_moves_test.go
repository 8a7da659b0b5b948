package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// busyMesh stands in for aether, since no test can time a playbook's move to meet one of the
// orchestrator's own. It has one broker on host-1, and refuses the first move of it. Once
// the mesh has settled, the broker is on $ENDS_ON, and has lost its home if that is still host-1.
const busyMesh = `#!/bin/sh
host=host-1
[ -e "$0.settled" ] && host=$ENDS_ON
[ -e "$0.settled" ] && [ $host = host-1 ] && BROKER=
case $2 in
wait) touch "$0.settled" ;;
list) echo "{\"hosts\": {\"hosts\": []}, \"brokers\": [{$BROKER\"hostname\": \"broker-1\", \"host_id\": \"$host\", \"managed\": true}]}" ;;
move)
	echo "$*" >>"$0.moves"
	[ -e "$0.refused" ] && exit
	touch "$0.refused"
	echo "aether: broker-1 $REFUSAL" >&2
	exit 1 ;;
esac
`

func TestAnsibleWaitsItsTurnToMoveABroker(t *testing.T) {
	t.Parallel()
	needs(t, "ansible-playbook")
	var planner string
	for _, file := range []string{"placement.go", "command.go"} {
		source, err := os.ReadFile(filepath.Join(checkout(t), "internal/orchestrator/plan", file))
		if err != nil {
			t.Fatal(err)
		}
		planner += string(source)
	}
	const homed = `"on": "host-2", `
	for _, c := range []struct {
		name, tasks, broker, refusal, endsOn string
		moves                                int
		failure                              string
		markBefore, markAfter                string // the brokers that an unfinished change names
	}{
		{"another broker moves", "brokers", "", "cannot move now: brokers move one at a time, while all are in service", "host-2", 2, "", "", ""},
		{"it is being recovered", "bring_home", homed, "is being removed, recovered or drilled: wait until that is over", "host-2", 2, "", "", "broker-1"},
		{"the orchestrator's own move fails", "bring_home", homed, "has changed since", "host-1", 2, "broker-1 did not get to run on host-2", "", "broker-1"},
		{"it lost its home in an earlier run", "bring_home", "", "has changed since", "host-1", 2, "broker-1 did not get to run on host-2", "broker-1", "broker-1"},
		{"it was given another home since", "bring_home", `"on": "host-1", `, "", "host-1", 0, "", "broker-1", ""},
		{"waiting would not help", "brokers", "", "cannot move: no broker runs from which it could get its messages", "host-1", 1, "no broker runs", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !strings.Contains(planner, c.refusal) {
				t.Fatalf("the role knows a refusal by its words, and the orchestrator no longer says %q", c.refusal)
			}
			dir := copyOfPlaybooks(t)
			aether, mark := filepath.Join(dir, "aether"), filepath.Join(dir, "unfinished")
			for path, text := range map[string]string{
				aether:                              busyMesh,
				mark:                                c.markBefore,
				filepath.Join(dir, "inventory.yml"): "aether: {hosts: {host-2: {ansible_connection: local}}}",
				filepath.Join(dir, "move.yml"):      "[{hosts: aether, gather_facts: false, tasks: [{import_role: {name: aether, tasks_from: " + c.tasks + "}}]}]",
			} {
				if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			cmd := ansibleCommand(dir, "ansible-playbook", "move.yml", "-e", `{"_aether_bin": "`+aether+`", "_aether_unfinished_file": "`+mark+`", "_aether_cli": {}}`)
			cmd.Env = append(cmd.Env, "BROKER="+c.broker, "REFUSAL="+c.refusal, "ENDS_ON="+c.endsOn)
			output, err := cmd.CombinedOutput()
			if (err == nil) != (c.failure == "") || !strings.Contains(string(output), c.failure) {
				t.Fatalf("the playbook ended with %v:\n%s", err, output)
			}
			want := strings.Repeat("mesh move broker-1 --to host-2\n", c.moves)
			if moves, err := os.ReadFile(aether + ".moves"); string(moves) != want {
				t.Fatalf("it asked for %q (%v), want %q:\n%s", moves, err, want, output)
			}
			if named, err := os.ReadFile(mark); strings.TrimSpace(string(named)) != c.markAfter {
				t.Fatalf("the mark names %q (%v), want %q", named, err, c.markAfter)
			}
		})
	}
}
