// Package property makes property tests repeatable. Import it for its effect.
package property

import (
	"flag"

	_ "pgregory.net/rapid" // registers the flags
)

// Every run plays the same cases; -rapid.seed=0 picks new ones.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
