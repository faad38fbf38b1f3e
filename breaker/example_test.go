package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/breaker"
)

func Example() {
	db, err := breaker.New(breaker.Config{
		OnChange: func(c breaker.Change) {
			fmt.Printf("%v: %s, %d failures\n", c.To, c.Reason, c.Counts.Failures())
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	query := func(context.Context) error { return context.DeadlineExceeded }
	for db.Stats().Trips == 0 {
		err = db.Do(context.Background(), query)
	}
	fmt.Println("last error:", err)
	// Output:
	// open: outage, 30 failures
	// last error: context deadline exceeded
}

// A refused connection is surer evidence than a timeout, so it can have a lower threshold.
func ExampleThresholds() {
	b, err := breaker.New(breaker.Config{
		Thresholds: breaker.Thresholds{Timeouts: 10, ConnectionFailures: 3},
		Window:     time.Minute,
		MinOpen:    30 * time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 4 {
		permit, err := b.TryAcquire()
		fmt.Println("refused:", errors.Is(err, breaker.ErrOpen))
		permit.Release(breaker.ConnectionFailure)
	}
	// Output:
	// refused: false
	// refused: false
	// refused: false
	// refused: true
}
