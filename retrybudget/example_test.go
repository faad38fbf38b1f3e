package retrybudget_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/retrybudget"
)

func Example() {
	budget, err := retrybudget.New(retrybudget.Config{})
	if err != nil {
		log.Fatal(err)
	}
	attempts := 0
	err = budget.Do(context.Background(), func(context.Context) error {
		if attempts++; attempts == 1 {
			return errors.New("connection reset")
		}
		return retrybudget.Permanent(errors.New("no such account"))
	})
	fmt.Println(attempts, "attempts:", err)
	// Output: 2 attempts: no such account
}

func ExampleParseRetryAfter() {
	now := time.Date(2026, 3, 5, 12, 0, 0, 0, time.UTC)
	fmt.Println(retrybudget.ParseRetryAfter("2.5", now))
	fmt.Println(retrybudget.ParseRetryAfter("Thu, 05 Mar 2026 12:00:30 GMT", now))
	// Output:
	// 2.5s true
	// 30s true
}
