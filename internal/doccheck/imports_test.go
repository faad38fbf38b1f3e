package doccheck

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/weir/weir/"

// A rule is a row of the table of packages: what one may import from weir and from outside.
type rule struct {
	anything      bool
	weir, outside []string
}

// allows reports whether a package under r may import pkg.
func (r rule) allows(pkg string) bool {
	if own, ok := strings.CutPrefix(pkg, module); ok {
		return r.anything || slices.Contains(r.weir, own) || (isInternal(own) && own != "internal/scenarios")
	}
	host, _, _ := strings.Cut(pkg, "/")
	standard := !strings.Contains(host, ".")
	return r.anything || standard || slices.ContainsFunc(r.outside, func(m string) bool {
		return strings.Contains("/"+pkg+"/", "/"+m+"/")
	})
}

func isInternal(dir string) bool { return slices.Contains(strings.Split(dir, "/"), "internal") }

// rules are by directory. One that ends in a slash covers everything below it.
type rules map[string]rule

func readRules(t *testing.T) rules {
	t.Helper()
	table := rules{}
	for _, r := range readPage(t, "docs/code.md").rows {
		if r.section != "packages" {
			continue
		}
		if len(r.cells) != 4 {
			t.Fatalf("docs/code.md: the row %q must have 4 cells", r.cells)
		}
		for _, dir := range matches(codePattern, r.cells[0]) {
			if _, err := fs.Stat(repo, path.Clean(dir)); err != nil {
				t.Errorf("docs/code.md: %v", err)
			}
			table[dir] = rule{
				anything: strings.TrimSpace(r.cells[2]) == "any",
				weir:     matches(codePattern, r.cells[2]),
				outside:  matches(codePattern, r.cells[3]),
			}
		}
	}
	return table
}

func (table rules) of(dir string) (rule, bool) {
	if r, ok := table[dir]; ok {
		return r, true
	}
	for ; dir != "."; dir = path.Dir(dir) {
		if r, ok := table[dir+"/"]; ok {
			return r, true
		}
	}
	return rule{}, false
}

func TestImportsObeyTheTable(t *testing.T) {
	table := readRules(t)
	for _, file := range filesUnder(t, ".", ".go") {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		r, ok := table.of(path.Dir(file))
		if !ok {
			t.Errorf("%s: its package has no row in docs/code.md", file)
			continue
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), file, readFile(t, file), parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range syntax.Imports {
			if pkg, _ := strconv.Unquote(spec.Path.Value); !r.allows(pkg) {
				t.Errorf("%s imports %s, which the table in docs/code.md does not allow", file, pkg)
			}
		}
	}
}

func TestTheTableKeepsHeavyPackagesOutOfTheTransport(t *testing.T) {
	table := readRules(t)
	for _, dir := range []string{"transport", "ratelimit", "internal/clock"} {
		r, _ := table.of(dir)
		for _, pkg := range []string{
			module + "ratelimit/redisstore", module + "metrics", module + "webhook/boltstore", module + "internal/scenarios",
			"github.com/redis/go-redis/v9", "github.com/prometheus/client_golang/prometheus", "go.etcd.io/bbolt",
		} {
			if r.allows(pkg) {
				t.Errorf("%s may import %s", dir, pkg)
			}
		}
	}
}
