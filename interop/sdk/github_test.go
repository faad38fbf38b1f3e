package sdk

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/ratelimit"
)

func gitHubRig(t *testing.T, p fakeapi.Protocol, wait time.Duration, faults ...fakeapi.Fault) (*rig, *github.Client) {
	r := serve(t, p, fakeapi.GitHub{Faults: fakeapi.Sequence(faults...), Wait: wait})
	r.rt = must(gitHubTransport(r.Transport))
	base := r.URL + "/"
	return r, must(newGitHub(r.rt, apiKey, github.WithURLs(&base, &base)))
}

func createIssue(client *github.Client) error {
	req := must(client.NewRequest(context.Background(), http.MethodPost, "repos/o/r/issues", map[string]string{"title": "A leak"}))
	_, err := client.Do(req, new(github.Issue))
	return err
}

func getRepository(client *github.Client) error {
	_, _, err := client.Repositories.Get(context.Background(), "o", "r")
	return err
}

func TestGitHubsRateLimitsAreWaitedOut(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		for _, fault := range []fakeapi.Fault{fakeapi.RateLimited, fakeapi.SecondaryLimit} {
			for _, call := range []func(*github.Client) error{getRepository, createIssue} {
				r, client := gitHubRig(t, p, time.Second, fault)
				equal(t, string(fault), call(client), nil)
				r.wantRetryAfter(time.Second)
				equal(t, "pauses", r.stats().Pace.Pauses, 1)
				equal(t, "failures", r.failures(), 0)
			}
		}
	})
}

func TestASecondaryLimitWithNoWaitTakesAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, client := gitHubRig(t, fakeapi.Memory, 0, fakeapi.SecondaryLimit)
		equal(t, "error", getRepository(client), nil)
		r.wantRetryAfter(time.Minute)
	})
}

func TestALongLimitComesBackAsGoGitHubsOwnError(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r, client := gitHubRig(t, p, time.Hour, fakeapi.RateLimited)
		err := getRepository(client)
		if e, ok := errors.AsType[*github.RateLimitError](err); !ok || e.Message != "API rate limit exceeded." {
			t.Errorf("got %v, want a RateLimitError with GitHub's message", err)
		}
		r.wantRequests(1)

		r, client = gitHubRig(t, p, time.Hour, fakeapi.SecondaryLimit)
		err = getRepository(client)
		if e, ok := errors.AsType[*github.AbuseRateLimitError](err); !ok || e.GetRetryAfter() != time.Hour {
			t.Errorf("got %v, want an AbuseRateLimitError with its wait", err)
		}
		r.wantRequests(1)
	})
}

func TestSpentSearchQuotaDoesNotPauseOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, client := gitHubRig(t, fakeapi.Memory, time.Hour, fakeapi.RateLimited)
		start := time.Now()
		if _, _, err := client.Search.Issues(context.Background(), "leak", nil); err == nil {
			t.Error("the search succeeded")
		}
		equal(t, "error", getRepository(client), nil)
		equal(t, "time taken", time.Since(start), 0)
	})
}

func TestAnOrdinary403IsAnAnswer(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r, client := gitHubRig(t, p, time.Second, fakeapi.Forbidden)
		err := getRepository(client)
		if e, ok := errors.AsType[*github.ErrorResponse](err); !ok || e.Message != "Resource not accessible by integration" {
			t.Errorf("got %v, want GitHub's refusal", err)
		}
		r.wantRequests(1)
		equal(t, "pace", r.stats().Pace, ratelimit.PacerStats{})
	})
}

func TestAnIssueIsNotCreatedTwice(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r, client := gitHubRig(t, p, 0, fakeapi.ServerError)
		if createIssue(client) == nil {
			t.Error("the call succeeded")
		}
		r.wantRequests(1)
	})
}
