package test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the files that describe the command line. Beside testscript's
// own commands they have:
//
//	mesh N [FLAG...]   start N brokers; set $BROKER1... and $AETHER_SERVER, which is the first
//	crash ID           kill -9 one of them
//	freeport VAR...    set each variable to a port that nothing listens on
//	await FILE TEXT    wait until a file has some text
//	printf FILE TEXT   write a file, with Go's escapes
func TestScripts(t *testing.T) {
	t.Parallel()
	path := filepath.Dir(binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Setup: func(env *testscript.Env) error {
			env.Vars = slices.Concat(env.Vars, baseEnv, userEnv(env.WorkDir))
			env.Setenv("PATH", path)
			// No script may reach a mesh that happens to run on the default port.
			tb := env.T().(testing.TB)
			env.Setenv("AETHER_SERVER", loopback(freePort(tb)))
			env.Setenv("AETHER_ORCHESTRATOR_URL", "http://"+loopback(freePort(tb)))
			env.Values[sceneKey{}] = &scene{t: tb}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"mesh":     scriptCommand(1, (*scene).startMesh),
			"crash":    scriptCommand(1, (*scene).crash),
			"freeport": scriptCommand(1, (*scene).freePorts),
			"await":    scriptCommand(2, (*scene).await),
			"printf":   scriptCommand(2, (*scene).printf),
		},
	})
}

// scene is what one script has started.
type scene struct {
	t    testing.TB
	mesh []*broker
}

type sceneKey struct{}

func scriptCommand(minArgs int, do func(*scene, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("it takes no ! and at least %d arguments", minArgs)
		}
		do(ts.Value(sceneKey{}).(*scene), ts, args)
	}
}

func (s *scene) startMesh(ts *testscript.TestScript, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	s.mesh = startMesh(s.t, n, args[1:]...)
	for _, b := range s.mesh {
		ts.Setenv("BROKER"+strconv.Itoa(b.id), b.addr())
	}
	ts.Setenv("AETHER_SERVER", s.mesh[0].addr())
}

func (s *scene) crash(ts *testscript.TestScript, args []string) {
	id, err := strconv.Atoi(args[0])
	ts.Check(err)
	s.mesh[id-1].kill()
}

func (s *scene) freePorts(ts *testscript.TestScript, names []string) {
	for _, name := range names {
		ts.Setenv(name, strconv.Itoa(freePort(s.t)))
	}
}

func (s *scene) await(ts *testscript.TestScript, args []string) {
	eventually(s.t, args[0]+" to have "+args[1], func() bool {
		text, _ := os.ReadFile(ts.MkAbs(args[0])) // it may not be there yet
		return strings.Contains(string(text), args[1])
	})
}

func (*scene) printf(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
