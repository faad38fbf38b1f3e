package bulkhead_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/bulkhead"
)

func Example() {
	reports, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 1})
	if err != nil {
		log.Fatal(err)
	}
	err = reports.Do(context.Background(), func(context.Context) error {
		_, err := reports.TryAcquire()
		fmt.Println("a second caller is refused:", errors.Is(err, bulkhead.ErrFull))
		return nil
	})
	fmt.Println("the first gets:", err)
	// Output:
	// a second caller is refused: true
	// the first gets: <nil>
}

// A cap bounds how many calls are held, and a timeout bounds for how long.
func Example_withTimeout() {
	llm, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 50})
	if err != nil {
		log.Fatal(err)
	}
	ask := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		return llm.Do(ctx, generate)
	}
	fmt.Println(ask(context.Background()))
	// Output: <nil>
}

func generate(ctx context.Context) error { return ctx.Err() }
