package breaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
)

// Outcome is what a call showed about the dependency.
type Outcome uint8

// The last three outcomes are failures.
const (
	Ignored           Outcome = iota // nothing: the caller cancelled, or was over its quota
	Success                          // it answered, even if the answer was "not found"
	Timeout                          // it did not answer in time
	ConnectionFailure                // it could not be reached, or the connection broke
	ServerError                      // it said that it is overloaded or broken
)

// String returns "ignored", "success", "timeout", "connection failure" or "server error".
func (o Outcome) String() string {
	switch o {
	case Ignored:
		return "ignored"
	case Success:
		return "success"
	case Timeout:
		return "timeout"
	case ConnectionFailure:
		return "connection failure"
	case ServerError:
		return "server error"
	}
	return fmt.Sprintf("Outcome(%d)", uint8(o))
}

func (o Outcome) failed() bool { return o >= Timeout && o <= ServerError }

// Classify is the default for Config.Classify. It knows timeouts, network errors and cancellation.
// Any other error, such as sql.ErrNoRows, is an answer and so a Success. To count your
// dependency's own overload errors, return ServerError for those and call Classify for the rest.
func Classify(err error) Outcome {
	var timeout interface{ Timeout() bool }
	var op *net.OpError
	var dns *net.DNSError
	switch {
	case errors.Is(err, context.Canceled):
		return Ignored
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &timeout) && timeout.Timeout():
		return Timeout
	case errors.As(err, &op), errors.As(err, &dns),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, driver.ErrBadConn):
		return ConnectionFailure
	default:
		return Success
	}
}

// Counts are numbers of calls by outcome.
type Counts struct {
	Successes          uint64
	Timeouts           uint64
	ConnectionFailures uint64
	ServerErrors       uint64
}

// Failures returns the failures of all kinds.
func (c Counts) Failures() uint64 { return c.Timeouts + c.ConnectionFailures + c.ServerErrors }

func (c *Counts) add(o Outcome, n uint64) {
	switch o {
	case Success:
		c.Successes += n
	case Timeout:
		c.Timeouts += n
	case ConnectionFailure:
		c.ConnectionFailures += n
	case ServerError:
		c.ServerErrors += n
	}
}
