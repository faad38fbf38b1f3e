package main

import (
	"context"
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

func TestBadFlagIsNamed(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so that a flood which does start ends at once
	for flag, err := range map[string]error{
		"-events is 0":     run(ctx, io.Discard, 0, 0),
		"-events is 20001": run(ctx, io.Discard, 20_001, 0),
		"-over is -1ns":    run(ctx, io.Discard, 1, -1),
	} {
		if err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %.80v, want %q", err, flag)
		}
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
