package transport

import (
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
)

// Verdict is what one attempt says about the dependency. It decides what the limiter and the
// breaker learn, and whether the call is retried.
type Verdict uint8

const (
	// Success is a 2xx or 3xx. Its latency is a sample for the limiter.
	Success Verdict = iota
	// Declined is an ordinary no from a healthy server: most 4xx, 501 and 505.
	Declined
	// Throttled is a 429 or a rate-limit 403. If it names a wait it pauses the pacer, and
	// otherwise it lowers the limit. The breaker ignores it. Any method is retried.
	Throttled
	// Permanent is an error that no retry can cure and that says nothing about load: spent
	// credit, or a stored error that the server replays.
	Permanent
	// Conflict is contention on one object. It is retried and says nothing about load.
	Conflict
	// Failed is a 408, another 5xx, a reset, a timeout, or a body that breaks off. It counts
	// against the limit and the breaker, and is retried if the request is safe.
	Failed
	// Unreachable is a failure to connect, with proof that nothing was sent. It counts like
	// Failed, but any method is retried.
	Unreachable
	// Invalid is a fault on the caller's side: a bad URL or header, a certificate that it does
	// not trust, a request body that failed. Nothing is counted or retried.
	Invalid
	// Canceled means that the caller gave up, or left the dependency too little time to be
	// judged. Nothing is counted or retried.
	Canceled

	numVerdicts = iota
)

// repeat says which requests may be retried after an attempt.
type repeat uint8

const (
	never  repeat = iota
	ifSafe        // the server may have acted on it
	always        // the server says that it did not, or never saw it
)

// verdicts gives each verdict its consequences. A failure that came as an error and not as a status
// reaches the breaker as a timeout or a connection failure.
var verdicts = [numVerdicts]struct {
	name    string
	limiter adaptive.Outcome
	breaker breaker.Outcome
	retry   repeat
}{
	Success:     {"success", adaptive.Answered, breaker.Success, never},
	Declined:    {"declined", adaptive.Ignored, breaker.Success, never},
	Throttled:   {"throttled", adaptive.Overloaded, breaker.Ignored, always},
	Permanent:   {"permanent", adaptive.Ignored, breaker.Ignored, never},
	Conflict:    {"conflict", adaptive.Ignored, breaker.Ignored, always},
	Failed:      {"failed", adaptive.Overloaded, breaker.ServerError, ifSafe},
	Unreachable: {"unreachable", adaptive.Overloaded, breaker.ServerError, always},
	Invalid:     {"invalid", adaptive.Ignored, breaker.Ignored, never},
	Canceled:    {"canceled", adaptive.Ignored, breaker.Ignored, never},
}

// String returns the verdict's name in lower case.
func (v Verdict) String() string {
	if v >= numVerdicts {
		return "Verdict(" + strconv.Itoa(int(v)) + ")"
	}
	return verdicts[v].name
}

// MarshalText returns the verdict's name, so that [Stats] reads well as JSON.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// Attempt describes one trip to the dependency, as far as its response headers.
type Attempt struct {
	// Dependency is the key of the dependency.
	Dependency string
	// Request is the caller's request. Do not change it or read its body.
	Request *http.Request
	// Number counts the call's attempts from 1.
	Number int
	// Response and Err are what the base transport returned. The body is the caller's: a
	// classifier that reads it must put an equal one in its place.
	Response *http.Response
	Err      error
	// Latency is the time from sending to the response headers or the error.
	Latency time.Duration
	// Verdict is the attempt's verdict. [Config.Classify] finds the built-in one here.
	Verdict Verdict

	// Retry says whether another attempt is planned, and Delay how long from now. If the verdict
	// calls for a retry and none is planned, Withheld says why. These are set for
	// [Config.OnAttempt] only.
	Retry    bool
	Delay    time.Duration
	Withheld Reason
}

// Reason says why a retry was withheld. It is empty if none was.
type Reason string

// The reasons for withholding a retry, in the order in which they are checked.
const (
	ReasonServer   Reason = "server"   // the response said not to retry
	ReasonUnsafe   Reason = "unsafe"   // the server may have acted on a request that is not safe to repeat
	ReasonBody     Reason = "body"     // the request body cannot be replayed
	ReasonAttempts Reason = "attempts" // the call has used all its attempts
	ReasonWait     Reason = "wait"     // the server asked for a wait beyond Config.Retry.MaxWait
	ReasonDeadline Reason = "deadline" // the caller's deadline would pass first
	ReasonSDK      Reason = "sdk"      // the request is already an SDK's retry
	ReasonBudget   Reason = "budget"   // the retry budget is spent
	ReasonRefused  Reason = "refused"  // a local stage refused the retry
)

var reasons = [...]Reason{
	ReasonServer, ReasonUnsafe, ReasonBody, ReasonAttempts, ReasonWait, ReasonDeadline, ReasonSDK, ReasonBudget, ReasonRefused,
}
