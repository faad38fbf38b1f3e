package breaker_test

import (
	"fmt"
	"testing"

	"github.com/weir/weir/breaker"
)

func TestConstantsPrintTheirNames(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		breaker.Ignored:           "ignored",
		breaker.Success:           "success",
		breaker.Timeout:           "timeout",
		breaker.ConnectionFailure: "connection failure",
		breaker.ServerError:       "server error",
		breaker.Outcome(9):        "Outcome(9)",
	} {
		if got := value.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
