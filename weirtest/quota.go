package weirtest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// quota is what is left of a Server's Quota.
type quota struct {
	left   float64
	renews time.Time // when the next Window begins
}

// depth is the most quota that s keeps.
func (s Server) depth() float64 {
	return max(1, s.Quota*cmp.Or(s.Window, s.Burst, time.Second).Seconds())
}

func (q *quota) refill(s Server, now time.Time, elapsed time.Duration) {
	switch {
	case s.Window == 0:
		q.left = min(s.depth(), q.left+elapsed.Seconds()*s.Quota)
	case q.renews.IsZero():
		q.left, q.renews = s.depth(), now.Add(s.Window)
	case !now.Before(q.renews):
		q.left, q.renews = s.depth(), now.Add(s.Window-now.Sub(q.renews)%s.Window)
	}
}

// spend takes one call from the quota if it has one, and writes the headers of the answer.
func (q *quota) spend(s Server, h http.Header) bool {
	if s.Quota == 0 {
		return true
	}
	ok := q.left >= 1
	if ok {
		q.left--
	}
	whole, part := math.Modf(q.left)
	untilMore := (1 - part) / s.Quota
	if s.Window > 0 {
		untilMore = time.Until(q.renews).Seconds()
	}
	seconds := max(1, int(math.Ceil(untilMore)))
	if !ok {
		h.Set("Retry-After", strconv.Itoa(seconds))
	}
	if s.Advertise {
		h.Set("RateLimit", fmt.Sprintf(`"default";r=%d;t=%d`, int(whole), seconds))
	}
	return ok
}
