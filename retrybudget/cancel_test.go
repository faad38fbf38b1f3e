package retrybudget_test

import (
	"context"
	"errors"
	"testing"

	"github.com/weir/weir/retrybudget"
)

func TestACallCancelledDuringAnAttemptAsksForNoRetry(t *testing.T) {
	b, err := retrybudget.New(retrybudget.Config{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	err = b.Do(ctx, func(context.Context) error { cancel(); return errBusy })
	if s := b.Stats(); !errors.Is(err, errBusy) || s.Retries != 0 {
		t.Errorf("error %v, stats %+v", err, s)
	}
}
