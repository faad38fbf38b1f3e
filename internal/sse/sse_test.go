package sse

import (
	"slices"
	"strings"
	"testing"
)

func watch(stream string, chunkSize int) (found bool, w Watcher) {
	for chunk := range slices.Chunk([]byte(stream), chunkSize) {
		found = w.Overloaded(chunk) || found
	}
	return found, w
}

func TestOnlyErrorsThatBlameTheServerCountHoweverTheStreamIsCut(t *testing.T) {
	for stream, want := range map[string]bool{
		"event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n":       true,
		"event: error\r\ndata: {\"type\": \"error\", \"error\": {\"type\": \"api_error\"}}\r\n\r\n":    true,
		`data: {"error":{"message":"x","type":"server_error"}}` + "\n\n":                               true,
		`data: {"type":"error","code":"server_is_overloaded"}` + "\r\r":                                true,
		`data: {"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}` + "\n":  true,
		`data: {"error":{"code":503,"status":"UNAVAILABLE"}}` + "\n":                                   true,
		"data: " + strings.Repeat("x", 9000) + "\n" + `data: {"error":{"type":"server_error"}}` + "\n": true,

		`data: {"error":{"type":"invalid_request_error"}}` + "\n":                       false,
		`data: {"error":null,"text":"{\"error\":{\"type\":\"server_error\"}}"}` + "\n":  false,
		`data: {"type":"content_block_delta","error":null,"text":"api_error"}` + "\n\n": false,
		`: {"error":{"type":"server_error"}}` + "\n":                                    false,
		"event: ping\ndata: {}\n\ndata: [DONE]\n\n":                                     false,
	} {
		for _, size := range []int{1, 2, 7, 64, 1 << 20} {
			if got, _ := watch(stream, size); got != want {
				t.Errorf("%.80q in chunks of %d: got %v, want %v", stream, size, got, want)
			}
		}
	}
}

func TestAnEndlessLineTakesBoundedMemory(t *testing.T) {
	if _, w := watch(strings.Repeat("x", 1<<20), 1000); len(w.partial) > maxLine {
		t.Errorf("kept %d bytes, want at most %d", len(w.partial), maxLine)
	}
}

func TestIsStreamIgnoresCaseAndParameters(t *testing.T) {
	for contentType, want := range map[string]bool{
		"text/event-stream": true, "Text/Event-Stream; charset=utf-8": true, "application/json": false, "": false,
	} {
		if got := IsStream(contentType); got != want {
			t.Errorf("IsStream(%q) = %v, want %v", contentType, got, want)
		}
	}
}
