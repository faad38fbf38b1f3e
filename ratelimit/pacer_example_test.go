package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/ratelimit"
)

func ExamplePacer() {
	ctx := context.Background()
	send := func() (retryAfter time.Duration) { return 30 * time.Second } // a server that refuses

	pacer, err := ratelimit.NewPacer(ratelimit.PacerConfig{TokensPerMinute: 200_000})
	if err != nil {
		log.Fatal(err)
	}
	turn, err := pacer.Acquire(ctx, ratelimit.Call{Cost: 1500})
	if err != nil {
		log.Fatal(err)
	}
	if retryAfter := send(); retryAfter > 0 {
		turn.Refused(retryAfter) // pauses the other callers too
	}

	_, err = pacer.TryAcquire(ratelimit.Call{})
	fmt.Println(errors.Is(err, ratelimit.ErrPaced))
	// Output: true
}
