package adaptive_test

import (
	"fmt"
	"testing"

	"github.com/weir/weir/adaptive"
)

func TestConstantsPrintTheirNames(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		adaptive.Ignored:      "ignored",
		adaptive.Answered:     "answered",
		adaptive.Overloaded:   "overloaded",
		adaptive.Started:      "started",
		adaptive.Blocked:      "blocked",
		adaptive.Aged:         "aged",
		adaptive.Finished:     "finished",
		adaptive.Reset:        "reset",
		adaptive.Outcome(9):   "Outcome(9)",
		adaptive.EventKind(9): "EventKind(9)",
	} {
		if got := value.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
