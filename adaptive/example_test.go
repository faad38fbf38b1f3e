package adaptive_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/adaptive"
)

func query(context.Context) error { return nil }

func Example() {
	ctx := context.Background()

	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = limiter.Do(ctx, query) // adaptive.ErrLimitExceeded if the database is full

	fmt.Println(err, limiter.Stats().Admitted)
	// Output: <nil> 1
}

// A controller reads no clock, so a table of events can test one.
func ExampleController() {
	controller, err := adaptive.AIMD{Target: time.Second}.NewController(adaptive.Limits{Initial: 10, Min: 1, Max: 100})
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range []adaptive.Event{
		{Kind: adaptive.Finished, Call: 1, Outcome: adaptive.Answered, Latency: 40 * time.Millisecond, InFlight: 10},
		{Kind: adaptive.Aged, Call: 2, Latency: 1100 * time.Millisecond, InFlight: 10},
	} {
		d := controller.Observe(time.Unix(0, 0), e)
		fmt.Println(d.Limit, d.Reason)
	}
	// Output:
	// 11 latency leaves room
	// 9 latency is up
}
