package doccheck

import (
	"go/build"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

// flatten drops indentation and blank lines, and puts a newline on both sides of every line.
func flatten(code string) string {
	var b strings.Builder
	b.WriteByte('\n')
	for line := range strings.Lines(code) {
		if line = strings.TrimSpace(line); line != "" {
			b.WriteString(line + "\n")
		}
	}
	return b.String()
}

func TestEveryGoBlockIsInACompiledFile(t *testing.T) {
	var sources []string
	for _, file := range filesUnder(t, ".", ".go") {
		compiled, err := build.Default.MatchFile(path.Join("../..", path.Dir(file)), path.Base(file))
		if err != nil {
			t.Fatal(err)
		}
		if compiled {
			sources = append(sources, flatten(readFile(t, file)))
		}
	}
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if line, ok := firstStray(flatten(b.text), sources); ok {
				t.Errorf("%s:%d: no compiled file has this block; the closest differs at %q", p.path, b.line, line)
			}
		}
	}
}

// firstStray returns the first line of code beyond the longest start of it that some source holds.
func firstStray(code string, sources []string) (string, bool) {
	end := 0
	for line := range strings.Lines(code) {
		end += len(line)
		sources = slices.DeleteFunc(slices.Clone(sources), func(s string) bool { return !strings.Contains(s, code[:end]) })
		if len(sources) == 0 {
			return strings.TrimSpace(line), true
		}
	}
	return "", false
}

func TestABlockMustMatchWholeLinesInOrderInOneFile(t *testing.T) {
	sources := []string{flatten("\ta()\n\n\tb()\n\t// c()\n\td()"), flatten("e()")}
	for code, want := range map[string]string{
		"a()\nb()": "",
		"b()\na()": "a()",
		"b()\nd()": "d()",
		"d()\ne()": "e()",
		"c()":      "c()",
	} {
		if got, _ := firstStray(flatten(code), sources); got != want {
			t.Errorf("the stray line of %q is %q, want %q", code, got, want)
		}
	}
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, p := range manual(t) {
		for _, l := range p.links {
			u, err := url.Parse(l.target)
			if err != nil {
				t.Errorf("%s:%d: %v", p.path, l.line, err)
				continue
			}
			if u.IsAbs() {
				continue
			}
			file := p.path
			if u.Path != "" {
				file = path.Join(path.Dir(p.path), u.Path)
			}
			if _, err := fs.Stat(repo, file); err != nil {
				t.Errorf("%s:%d: %v", p.path, l.line, err)
			} else if u.Fragment != "" && path.Ext(file) == ".md" && !readPage(t, file).anchors[u.Fragment] {
				t.Errorf("%s:%d: %s has no heading #%s", p.path, l.line, file, u.Fragment)
			}
		}
	}
}

func TestEveryPageIsInTheReadmesTable(t *testing.T) {
	pages := manual(t)
	var listed []string
	for _, r := range pages[0].rows {
		if r.section == "manual" {
			listed = append(listed, matches(linkPattern, r.cells[0])...)
		}
	}
	for _, p := range pages[1:] {
		if !slices.Contains(listed, p.path) {
			t.Errorf("README.md: the table under Manual lacks %s", p.path)
		}
	}
}
