package adaptive_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/adaptive"
)

func TestKeyedIsBoundedAndKeepsBusyKeys(t *testing.T) {
	k, err := adaptive.NewKeyed(adaptive.KeyedConfig{Limiter: adaptive.Config{Max: 1}, MaxKeys: 3})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := k.Wait(t.Context(), "busy"); err != nil {
		t.Fatal(err)
	}
	for i := range 1000 {
		if err := k.Do(t.Context(), strconv.Itoa(i), func(context.Context) error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if stats := k.Stats(); len(stats) != 3 || stats["busy"].InFlight != 1 {
		t.Errorf("stats %v", stats)
	}
	for _, c := range []struct {
		key  string
		want error
	}{{"busy", adaptive.ErrLimitExceeded}, {"b", nil}, {"c", nil}, {"one too many", adaptive.ErrLimitExceeded}} {
		if _, err := k.TryAcquire(c.key); !errors.Is(err, c.want) {
			t.Errorf("key %q: error %v, want %v", c.key, err, c.want)
		}
	}
}

func TestKeyedNamesBadSettings(t *testing.T) {
	for field, cfg := range map[string]adaptive.KeyedConfig{"MaxKeys": {MaxKeys: -1}, "Config.Max is": {Limiter: adaptive.Config{Max: -1}}} {
		if _, err := adaptive.NewKeyed(cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("error %v, want one with %q", err, field)
		}
	}
}
