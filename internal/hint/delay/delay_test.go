package delay

import (
	"math"
	"math/big"
	"regexp"
	"testing"
	"time"
)

func TestRoundGoesUpAndStaysInRange(t *testing.T) {
	const ms = time.Millisecond
	for d, want := range map[time.Duration]time.Duration{
		math.MinInt64: 0, 0: 0, 1: ms, ms: ms, ms + 1: 2 * ms, Max - 1: Max, math.MaxInt64: Max,
	} {
		if got := Round(d); got != want {
			t.Errorf("Round(%d) = %d, want %d", d, got, want)
		}
	}
}

func FuzzSecondsAgreesWithExactArithmetic(f *testing.F) {
	for _, seed := range []string{"0", " 007\t", "1.0001", "2.1230", "9223372036.854", "9223372037", "99999999999999999999999.9", "1e3", "1.", "-1"} {
		f.Add(seed)
	}
	number := regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
	f.Fuzz(func(t *testing.T, s string) {
		got, ok := Seconds(s)
		if ok != number.MatchString(Trim(s)) {
			t.Fatalf("valid = %v", ok)
		}
		if !ok {
			return
		}
		exact, _ := new(big.Rat).SetString(Trim(s))
		exact.Mul(exact, big.NewRat(1000, 1))
		ms := got.Milliseconds()
		tooShort := got != Max && exact.Cmp(big.NewRat(ms, 1)) > 0
		if tooShort || exact.Cmp(big.NewRat(ms-1, 1)) <= 0 {
			t.Errorf("got %d ms for %s", ms, exact.FloatString(3))
		}
	})
}
