package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// warnOfTopics points out filters that are written as in MQTT. They are legal,
// since /, + and # may be in a token, and would silently match none of its topics.
func warnOfTopics(cmd *cobra.Command, filters ...string) {
	for _, filter := range filters {
		tokens := strings.Split(filter, ".")
		// A slash beside dots, as in files.etc/hosts, is likely meant.
		if strings.Contains(tokens[0], "/") || slices.Contains(tokens, "+") || slices.Contains(tokens, "#") {
			say(cmd, "warning: /, + and # are plain characters in %q. MQTT's home/+/temp is home.*.temp here, and home/# is home.>", filter)
		}
	}
}
