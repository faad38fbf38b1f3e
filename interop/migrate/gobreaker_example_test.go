package migrate_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/weir/weir/breaker"
)

// failuresToOpen counts the calls before the first refusal, or returns "never".
func failuresToOpen(call func() error, refusal error) string {
	for n := range 100 {
		if errors.Is(call(), refusal) {
			return fmt.Sprint(n)
		}
	}
	return "never"
}

func Example_gobreaker() {
	ctx := context.Background()
	for _, failure := range []error{context.DeadlineExceeded, sql.ErrNoRows, context.Canceled} {
		query := func(context.Context) error { return failure }

		before := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
		execute := func() error {
			_, err := before.Execute(func() (struct{}, error) { return struct{}{}, query(ctx) })
			return err
		}

		circuit, err := breaker.New(breaker.Config{
			ConsecutiveFailures: 6,
			MinOpen:             time.Minute,
			MaxOpen:             time.Minute,
		})
		if err != nil {
			log.Fatal(err)
		}
		call := func() error { return circuit.Do(ctx, query) }

		fmt.Printf("%v: gobreaker %s, weir %s\n",
			failure, failuresToOpen(execute, gobreaker.ErrOpenState), failuresToOpen(call, breaker.ErrOpen))
	}
	// Output:
	// context deadline exceeded: gobreaker 6, weir 6
	// sql: no rows in result set: gobreaker 6, weir never
	// context canceled: gobreaker 6, weir never
}

func Example_ownErrors() {
	errBusy := errors.New("too many clients")

	circuit, err := breaker.New(breaker.Config{
		Classify: func(err error) breaker.Outcome {
			if errors.Is(err, errBusy) {
				return breaker.ServerError
			}
			return breaker.Classify(err)
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	call := func() error {
		return circuit.Do(context.Background(), func(context.Context) error { return errBusy })
	}
	fmt.Println("opens:", failuresToOpen(call, breaker.ErrOpen) != "never")
	// Output: opens: true
}
