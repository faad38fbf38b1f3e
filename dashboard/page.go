package dashboard

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page/index.html
	indexHTML string
	//go:embed page/style.css
	styleCSS string
	//go:embed page/format.js
	formatJS string
	//go:embed page/chart.js
	chartJS string
	//go:embed page/card.js
	cardJS string
	//go:embed page/main.js
	mainJS string
)

type document struct {
	html   []byte
	policy string // lets this style and this script run, and nothing else
}

// page is one document with everything inline, so that it has no URL to get wrong under a prefix.
var page = sync.OnceValue(func() document {
	// A browser hashes what it has parsed, so CRLF from a Windows checkout would break the policy.
	lf := strings.NewReplacer("\r\n", "\n").Replace
	style, script := lf(styleCSS), lf(formatJS+chartJS+cardJS+mainJS)
	inline := strings.NewReplacer("/* style */", style, "/* script */", script)
	return document{
		html: []byte(inline.Replace(indexHTML)),
		policy: "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
			"; require-trusted-types-for 'script'",
	}
})

func hashSource(s string) string {
	sum := sha256.Sum256([]byte(s))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
