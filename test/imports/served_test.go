package imports

import (
	"go/ast"
	"go/token"
	"regexp"
	"strconv"
	"testing"

	"github.com/aether/aether/internal/frozen"
)

// literals calls visit with each string that a package's source spells out.
func literals(p *source, visit func(string)) {
	for _, file := range p.files {
		ast.Inspect(file, func(n ast.Node) bool {
			if literal, ok := n.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value) // it has been parsed
				visit(text)
			}
			return true
		})
	}
}

// The source is read, since no one process serves every metric: some need a tailnet, or a fault.
func TestMetricsKeepTheirNames(t *testing.T) {
	name := regexp.MustCompile(`^aether_[a-z]+(_[a-z]+)+$`)
	var names []string
	for _, p := range load(t) {
		literals(p, func(text string) {
			if name.MatchString(text) {
				names = append(names, text)
			}
		})
	}
	frozen.Lines(t, "testdata/metrics.frozen", names)
}

// The routes of the orchestrator's API have a listing of their own, with their JSON.
func TestStatusPortsKeepTheirRoutes(t *testing.T) {
	route := regexp.MustCompile(`^(GET|POST|PUT|DELETE) /[a-z]\S*$`)
	var routes []string
	for _, dir := range []string{"node/broker", "internal/bootstrap", "internal/workload", "internal/statusapi"} {
		literals(load(t)[dir], func(text string) {
			if route.MatchString(text) {
				routes = append(routes, dir+": "+text)
			}
		})
	}
	frozen.Lines(t, "testdata/routes.frozen", routes)
}
