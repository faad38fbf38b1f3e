// Ratelimit sends the same burst through every algorithm and prints what each admitted.
//
// The limit is 100 in 2 seconds. 150 requests come just before a window ends, and 150 just after.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/ratelimit"
)

const (
	rate   = 100
	per    = 2 * time.Second
	burst  = 150
	margin = 25 * time.Millisecond // between each burst and the boundary
)

type contender struct {
	name      string
	algorithm ratelimit.Algorithm

	limiter  ratelimit.Limiter
	admitted [2]int
	held     time.Duration
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) (err error) {
	contenders := []*contender{
		{name: "fixed window", algorithm: ratelimit.FixedWindow{Rate: rate, Per: per}},
		{name: "sliding log", algorithm: ratelimit.SlidingLog{Rate: rate, Per: per}},
		{name: "sliding counter", algorithm: ratelimit.SlidingCounter{Rate: rate, Per: per}},
		{name: "token bucket", algorithm: ratelimit.TokenBucket{Rate: rate, Per: per}},
		{name: "GCRA", algorithm: ratelimit.GCRA{Rate: rate, Per: per, MaxBurst: rate - 1}},
		{name: "leaky bucket", algorithm: ratelimit.LeakyBucket{Rate: rate, Per: per, Burst: rate - 1}},
	}
	for _, c := range contenders {
		if c.limiter, err = ratelimit.New(ratelimit.Config{Algorithm: c.algorithm}); err != nil {
			return err
		}
	}

	boundary := time.Now().Add(per + margin).Truncate(per)
	for i, offset := range []time.Duration{-margin, margin} {
		time.Sleep(time.Until(boundary.Add(offset)))
		for _, c := range contenders {
			for range burst {
				r, err := c.limiter.TryAcquire(context.Background(), "client", 1)
				if err != nil {
					return err
				}
				if r.Allowed {
					c.admitted[i]++
					c.held = max(c.held, r.Delay)
				}
			}
		}
	}

	fmt.Fprintf(out, "Limit %d in %v. %d requests %v before a window ends, and %[3]d more %[4]v after.\n\n", rate, per, burst, margin)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "algorithm\tbefore\tafter\ttotal\tlongest hold")
	for _, c := range contenders {
		before, after := c.admitted[0], c.admitted[1]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%v\n", c.name, before, after, before+after, c.held.Round(10*time.Millisecond))
	}
	return table.Flush()
}
