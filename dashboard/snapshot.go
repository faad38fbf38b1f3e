package dashboard

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// A snapshot is one JSON answer.
type snapshot struct {
	Now      time.Time `json:"now"`
	Total    int       `json:"total"`
	Troubled int       `json:"troubled"` // of the total
	Matched  int       `json:"matched"`  // by the filter
	Cards    []*card   `json:"cards"`
}

func (h *Handler) snapshot(filter string) snapshot {
	s := snapshot{Now: time.Now(), Cards: []*card{}}
	filter = strings.ToLower(filter)
	for _, c := range h.cards(s.Now) {
		s.Total++
		if c.Status != healthy {
			s.Troubled++
		}
		if strings.Contains(strings.ToLower(c.Key), filter) || strings.Contains(strings.ToLower(c.Name), filter) {
			s.Cards = append(s.Cards, c)
		}
	}
	s.Matched = len(s.Cards)
	slices.SortFunc(s.Cards, byUrgency)
	s.Cards = s.Cards[:min(s.Matched, h.cfg.MaxKeys)]

	// Only the cards that are sent are worth putting into words.
	for _, c := range s.Cards {
		c.ID = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q", c.Kind, c.Name, c.Key)))
		c.Name, c.Key = readable(c.Name), readable(c.Key)
		c.Summary, c.Decisions = c.summary(), c.decisions()
	}
	return s
}

func (h *Handler) cards(now time.Time) []*card {
	var all []*card
	for name, t := range h.cfg.Transports {
		for _, s := range t.Stats() {
			all = append(all, transportCard(name, s, now))
		}
	}
	for name, l := range h.cfg.Ingress {
		all = append(all, ingressCard(name, l.Stats()))
	}
	for name, k := range h.cfg.Keyed {
		for key, s := range k.Stats() {
			all = append(all, limiterCard("keyed", name, key, s))
		}
	}
	for name, l := range h.cfg.Limiters {
		c := limiterCard("limiter", name, name, l.Stats())
		if b, ok := h.cfg.Breakers[name]; ok {
			c.joinBreaker(b.Stats())
		}
		all = append(all, c)
	}
	for name, b := range h.cfg.Breakers {
		if _, joined := h.cfg.Limiters[name]; !joined {
			all = append(all, breakerCard(name, b.Stats()))
		}
	}
	return all
}

func byUrgency(a, b *card) int {
	return cmp.Or(
		cmp.Compare(b.Status, a.Status),
		cmp.Compare(b.Answered+b.Failed+b.Refused, a.Answered+a.Failed+a.Refused),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Key, b.Key),
		cmp.Compare(a.Kind, b.Kind),
	)
}

const maxTextRunes = 160

// readable bounds text that may have come from a request, and replaces what would not print or
// would reorder its neighbours.
func readable(s string) string {
	runes := make([]rune, 0, min(len(s), maxTextRunes))
	for _, r := range s {
		if len(runes) == maxTextRunes {
			return string(runes) + "…"
		}
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		runes = append(runes, r)
	}
	return string(runes)
}
