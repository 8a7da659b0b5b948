package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aether/aether/internal/bench"
)

// report gathers every round's figures.
type report struct {
	Machine         string   `json:"machine"`
	NATS            string   `json:"nats,omitempty"`
	NATSTuning      []string `json:"nats_tuning,omitempty"`
	PayloadBytes    int      `json:"payload_bytes"`
	DurationSeconds float64  `json:"duration_seconds"`
	Rate            int      `json:"latency_messages_per_second"`
	LeadMessages    int      `json:"lead_messages"`
	Rounds          int      `json:"rounds"`
	Samples         samples  `json:"samples"`
	Warning         string   `json:"warning,omitempty"`
	Failures        []string `json:"failures,omitempty"`
}

func newReport(s settings) *report {
	return &report{
		Machine: bench.Machine(), Warning: s.options.DiskWarning(),
		PayloadBytes: s.options.PayloadBytes, DurationSeconds: s.options.Duration.Seconds(),
		Rate: s.options.Rate, LeadMessages: s.options.Lead(), Rounds: s.rounds,
		Samples: samples{},
	}
}

func writeJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

func (r *report) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s.\n%d brokers, %d-byte messages, delivery latency at %s/s. Median (lowest–highest) of %d round(s).\n",
		r.Machine, bench.ClusterSize, r.PayloadBytes, bench.Number(float64(r.Rate)), r.Rounds)
	if r.NATS != "" {
		fmt.Fprintf(&out, "%s.\n", strings.Join(append([]string{r.NATS}, r.NATSTuning...), "; "))
	}
	writeCaveats(&out, r.Warning, r.Failures)
	writeTable(&out, r.goalRows())
	writeTable(&out, r.figureRows())
	return out.String()
}

func writeCaveats(out *strings.Builder, warning string, failures []string) {
	if warning != "" {
		fmt.Fprintf(out, "\n**Warning:** %s.\n", warning)
	}
	if len(failures) > 0 {
		fmt.Fprintf(out, "\n**Incomplete:** %d run(s) did not finish, and their figures are missing below.\n", len(failures))
	}
}

const absent = "–"

func yesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func (r *report) goalRows() [][]string {
	rows := [][]string{{"Measure", "Aether", "NATS", "Aether ÷ NATS", "Goal", "Met"}}
	for _, g := range goals {
		ours, haveOurs := r.Samples.median(g.ours, g.figure)
		theirs, haveTheirs := r.Samples.median(g.theirs, g.figure)
		if !haveOurs || (!haveTheirs && !g.absolute) {
			continue
		}
		rival, ratio, target, verdict := absent, absent, absent, absent
		if haveTheirs {
			rival = fmt.Sprintf("%s (%s)", g.figure.Format(theirs), g.theirs)
			ratio = bench.Number(ours/theirs) + "×"
		}
		if g.met != nil {
			target, verdict = g.target, yesOrNo(g.met(ours, theirs))
		}
		rows = append(rows, []string{g.measure, g.figure.Format(ours), rival, ratio, target, verdict})
	}
	return rows
}

func (r *report) figureRows() [][]string {
	setups := slices.DeleteFunc(slices.Clone(setupNames), func(name string) bool { return r.Samples[name] == nil })
	rows := [][]string{append([]string{"Figure"}, setups...)}
	for _, figure := range bench.AllFigures {
		row, measured := []string{figure.Label()}, false
		for _, setup := range setups {
			cell := r.Samples.spread(setup, figure)
			row, measured = append(row, cell), measured || cell != absent
		}
		if measured {
			rows = append(rows, row)
		}
	}
	return rows
}

// writeTable pads the cells, so that the Markdown reads well on a terminal too.
// It leaves out a table that has only its heading.
func writeTable(out *strings.Builder, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	out.WriteString("\n")
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
}
