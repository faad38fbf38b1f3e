package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestOnlyTheFixedWindowAdmitsDouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(&out); err != nil {
			t.Fatal(err)
		}
		words := strings.Join(strings.Fields(out.String()), " ")
		for _, row := range []string{
			"fixed window 100 100 200 0s",
			"sliding log 100 0 100 0s",
			"sliding counter 100 2 102 0s",
			"token bucket 100 2 102 0s",
			"GCRA 100 2 102 0s",
			"leaky bucket 100 2 102 1.98s",
		} {
			if !strings.Contains(words, row) {
				t.Errorf("no row %q in:\n%s", row, &out)
			}
		}
	})
}
