package doccheck

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// repo is the checkout, with both of its modules.
var repo = os.DirFS("../..")

// A page is as much of a Markdown file as the checks need.
type page struct {
	path    string
	blocks  []block
	links   []link
	anchors map[string]bool
	rows    []row
}

// A block is fenced Go code.
type block struct {
	line int
	text string
}

type link struct {
	line   int
	target string
}

// A row is a line of a table, with the anchor of the heading above it.
type row struct {
	section string
	cells   []string
}

var (
	headingPattern = regexp.MustCompile(`^#+ (.*)`)
	linkPattern    = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	codePattern    = regexp.MustCompile("`([^`]+)`")
	notInAnchor    = regexp.MustCompile(`[^\pL\pN _-]`)
)

func parsePage(path, text string) (page, error) {
	p := page{path: path, anchors: map[string]bool{}}
	var section, language string
	var open *block
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		info, fence := strings.CutPrefix(line, "```")
		switch {
		case fence && open == nil:
			open, language = &block{line: i + 1}, strings.TrimSpace(info)
		case fence:
			if language == "go" {
				p.blocks = append(p.blocks, *open)
			}
			open = nil
		case open != nil:
			open.text += line + "\n"
		default:
			if m := headingPattern.FindStringSubmatch(line); m != nil {
				section = p.addAnchor(m[1])
			}
			if strings.HasPrefix(line, "|") {
				p.rows = append(p.rows, row{section, strings.Split(strings.Trim(line, "|"), "|")})
			}
			for _, target := range matches(linkPattern, codePattern.ReplaceAllString(line, "")) {
				p.links = append(p.links, link{i + 1, target})
			}
		}
	}
	if open != nil {
		return p, fmt.Errorf("%s:%d: the code block is never closed", path, open.line)
	}
	return p, nil
}

// addAnchor names a heading as GitHub does.
func (p page) addAnchor(heading string) string {
	base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	p.anchors[anchor] = true
	return anchor
}

// matches returns the first group of each match.
func matches(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	return groups
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	p, err := parsePage(path, readFile(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// manual returns the README and then every page under docs.
func manual(t *testing.T) []page {
	t.Helper()
	pages := []page{readPage(t, "README.md")}
	for _, path := range filesUnder(t, "docs", ".md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := fs.ReadFile(repo, path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// filesUnder skips the directories that the go command does.
func filesUnder(t *testing.T, dir, suffix string) []string {
	t.Helper()
	var paths []string
	err := fs.WalkDir(repo, dir, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case d.IsDir() && (d.Name() == "testdata" || d.Name() == "vendor" || strings.ContainsAny(d.Name()[:1], "._")):
			return fs.SkipDir
		case !d.IsDir() && strings.HasSuffix(path, suffix):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d %s files under %s: %v", len(paths), suffix, dir, err)
	}
	return paths
}

func TestCodeIsNotTakenForProse(t *testing.T) {
	p, err := parsePage("x.md", strings.Join([]string{
		"# Was it `sent`?", "[a](a.md#b) and `f[T](x)`", "# Was it sent",
		"```sh", "# comment", "```",
		"  ```go", "\tf[T](y)", "  ```",
	}, "\n"))
	if err != nil {
		t.Fatal(err)
	}
	if want := []link{{2, "a.md#b"}}; !slices.Equal(p.links, want) {
		t.Errorf("links = %v, want %v", p.links, want)
	}
	if want := []block{{7, "f[T](y)\n"}}; !slices.Equal(p.blocks, want) {
		t.Errorf("blocks = %v, want %v", p.blocks, want)
	}
	if len(p.anchors) != 2 || !p.anchors["was-it-sent"] || !p.anchors["was-it-sent-1"] {
		t.Errorf("anchors = %v, want was-it-sent and was-it-sent-1", p.anchors)
	}
	if _, err := parsePage("x.md", "```go\nf()"); err == nil {
		t.Error("a block that is never closed was accepted")
	}
}
