package fakeapi

import (
	"net/http"
	"strconv"
	"time"
)

// GitHub answers any path of the REST API with one small object.
type GitHub struct {
	Faults Plan
	// Wait is how long a limit lasts, in whole seconds. If it is 0, a secondary limit names none.
	Wait time.Duration
}

func (g GitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const limits = "https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api"
	now, h := time.Now(), w.Header()
	a, remaining, reset := answer{http.StatusOK, `{"id":1}`}, "4999", now.Add(time.Hour)
	switch g.Faults.pick(r) {
	case RateLimited:
		a, remaining, reset = forbidden("API rate limit exceeded.", limits), "0", now.Add(g.Wait)
	case SecondaryLimit:
		a = forbidden("You have exceeded a secondary rate limit.", limits+"#about-secondary-rate-limits")
		if g.Wait > 0 {
			h.Set("Retry-After", roundUp(g.Wait, time.Second))
		}
	case Forbidden:
		a = forbidden("Resource not accessible by integration", "https://docs.github.com/rest")
	case ServerError:
		a = answer{http.StatusInternalServerError, `{"message":"Server Error"}`}
	}
	// These come with every answer, whether or not it is about a limit.
	h.Set("Date", now.UTC().Format(http.TimeFormat))
	h.Set("X-RateLimit-Limit", "5000")
	h.Set("X-RateLimit-Remaining", remaining)
	h.Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	a.write(w)
}

func forbidden(message, documentation string) answer {
	return answer{http.StatusForbidden, `{"message":"` + message + `","documentation_url":"` + documentation + `"}`}
}
