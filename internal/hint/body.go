package hint

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/internal/hint/delay"
)

// MaxBody is the most of an error body that is worth reading. Providers' errors are far shorter.
const MaxBody = 16 << 10

// errorBody is the union of the fields that providers put hints in.
type errorBody struct {
	Error struct {
		Type    string          `json:"type"`
		Code    string          `json:"code"`
		Details json.RawMessage `json:"details"` // an object at Anthropic, a list at Google
	} `json:"error"`
	RetryAfter       json.RawMessage `json:"retry_after"`       // Discord
	DocumentationURL string          `json:"documentation_url"` // GitHub
}

type errorDetail struct {
	ErrorCode  string `json:"error_code"`
	Type       string `json:"@type"`
	RetryDelay string `json:"retryDelay"`
	Violations []struct {
		QuotaID string `json:"quotaId"`
	} `json:"violations"`
}

// bodyHint is what a body says, supposing that its response is a rate limit.
type bodyHint struct {
	kind Kind
	wait longest
}

func parseBody(body []byte) bodyHint {
	said := bodyHint{kind: RateLimited}
	for _, b := range oneOrMany[errorBody](gunzip(body)) {
		switch {
		case b.Error.Type == "insufficient_quota", b.Error.Code == "insufficient_quota":
			said.kind = QuotaSpent
		case b.Error.Code == "lock_timeout" && said.kind != QuotaSpent:
			said.kind = LockConflict
		}
		for _, d := range oneOrMany[errorDetail](b.Error.Details) {
			if d.quotaSpent() {
				said.kind = QuotaSpent
			}
			if strings.HasSuffix(d.Type, "google.rpc.RetryInfo") {
				said.wait.add(delay.Seconds(strings.TrimSuffix(d.RetryDelay, "s")))
			}
		}
		said.wait.add(delay.Seconds(string(b.RetryAfter)))
		if url := b.DocumentationURL; strings.HasSuffix(url, "secondary-rate-limits") || strings.HasSuffix(url, "#abuse-rate-limits") {
			said.wait.add(time.Minute, true) // the least that GitHub asks for
		}
	}
	return said
}

func (d errorDetail) quotaSpent() bool {
	for _, v := range d.Violations {
		if strings.Contains(v.QuotaID, "PerDay") {
			return true
		}
	}
	return d.ErrorCode == "enforced_spend_limit_reached"
}

// oneOrMany decodes a JSON object or a list of them. Errors are dropped on purpose: a field of
// another type, such as Google's numeric code, is skipped while the rest is still filled in, and
// what is not JSON leaves zero values, which say nothing.
func oneOrMany[T any](data []byte) []T {
	data = bytes.TrimSpace(data)
	if len(data) == 0 {
		return nil
	}
	if data[0] == '[' {
		var many []T
		_ = json.Unmarshal(data, &many)
		return many
	}
	var one T
	_ = json.Unmarshal(data, &one)
	return []T{one}
}

// gunzip undoes the compression that net/http leaves in place when the caller asked for it.
func gunzip(body []byte) []byte {
	if !bytes.HasPrefix(body, []byte("\x1f\x8b")) {
		return body
	}
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	plain, _ := io.ReadAll(io.LimitReader(r, MaxBody)) // a broken stream gives broken JSON
	return plain
}
