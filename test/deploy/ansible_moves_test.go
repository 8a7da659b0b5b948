package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// busyMesh stands in for aether, since no test can time a playbook's move to meet one of the
// orchestrator's own. It has one broker on host-1, and refuses the first move of it.
const busyMesh = `#!/bin/sh
case $2 in
list) echo "{\"hosts\": {\"hosts\": []}, \"brokers\": [{$BROKER\"hostname\": \"broker-1\", \"host_id\": \"host-1\", \"managed\": true}]}" ;;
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
	planner, err := os.ReadFile(filepath.Join(checkout(t), "internal/orchestrator/plan/placement.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, tasks, broker, refusal string
		passes                       bool
	}{
		{"another broker moves", "brokers", "", "cannot move now: brokers move one at a time, while all are in service", true},
		{"it is being recovered", "bring_home", `"on": "host-2", `, "is being removed, recovered or drilled: wait until that is over", true},
		{"waiting would not help", "brokers", "", "cannot move: no broker runs from which it could get its messages", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !strings.Contains(string(planner), c.refusal) {
				t.Fatalf("the role knows a refusal by its words, and the orchestrator no longer says %q", c.refusal)
			}
			dir := copyOfPlaybooks(t)
			aether := filepath.Join(dir, "aether")
			for path, text := range map[string]string{
				aether:                              busyMesh,
				filepath.Join(dir, "inventory.yml"): "aether: {hosts: {host-2: {ansible_connection: local}}}",
				filepath.Join(dir, "move.yml"):      "[{hosts: aether, gather_facts: false, tasks: [{import_role: {name: aether, tasks_from: " + c.tasks + "}}]}]",
			} {
				if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			cmd := ansibleCommand(dir, "ansible-playbook", "move.yml", "-e", `{"_aether_bin": "`+aether+`", "_aether_cli": {}}`)
			cmd.Env = append(cmd.Env, "BROKER="+c.broker, "REFUSAL="+c.refusal)
			output, err := cmd.CombinedOutput()
			if (err == nil) != c.passes {
				t.Fatalf("the playbook ended with %v:\n%s", err, output)
			}
			want := "mesh move broker-1 --to host-2\n"
			if c.passes {
				want += want
			}
			if moves, err := os.ReadFile(aether + ".moves"); string(moves) != want {
				t.Fatalf("it asked for %q (%v), want %q:\n%s", moves, err, want, output)
			}
		})
	}
}
