package redisstore_test

import (
	"fmt"
	"testing"

	"github.com/weir/weir/ratelimit/redisstore"
)

func TestConstantsPrintTheirNames(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		redisstore.LocalShare:  "local share",
		redisstore.Allow:       "allow",
		redisstore.Deny:        "deny",
		redisstore.Fallback(9): "Fallback(9)",
	} {
		if got := value.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
