package main

import (
	"io"
	"strings"
	"testing"
)

func TestFloodLosesNothing(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, 30, 0); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if got := strings.Count(out.String(), " 30     0\n"); got != 3 {
		t.Errorf("%d rows show 30 stored and 0 lost, want 3:\n%s", got, &out)
	}
}

func TestReportFailsOnALostOrDoubledEvent(t *testing.T) {
	for _, copies := range [][2]int{{1, 0}, {1, 2}, {2, 0}} {
		counts := map[eventName]int{{"github", eventID(0)}: copies[0], {"github", eventID(1)}: copies[1]}
		if report(io.Discard, newSenders("")[:1], 2, counts) == nil {
			t.Errorf("no error for two events stored %v times", copies)
		}
	}
}
