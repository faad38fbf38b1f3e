package compare

import (
	"fmt"
	"io"
	"strings"
)

// table is a Markdown table with a bold caption. Its first column holds names and the rest figures.
type table struct {
	caption string
	head    []string
	rows    [][]string
}

// add appends a row. A float64 gets one decimal.
func (t *table) add(name string, cells ...any) {
	row := []string{name}
	for _, c := range cells {
		if f, ok := c.(float64); ok {
			c = fmt.Sprintf("%.1f", f)
		}
		row = append(row, fmt.Sprint(c))
	}
	t.rows = append(t.rows, row)
}

func (t *table) write(w io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	fmt.Fprintf(w, "**%s**\n\n| %s |\n|---|%s\n", t.caption, strings.Join(t.head, " | "), strings.Repeat("--:|", len(t.head)-1))
	for _, row := range t.rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprintln(w)
}

func whole(f float64) string { return fmt.Sprintf("%.0f", f) }

func ratio(a, b float64) string { return fmt.Sprintf("%.2f", a/b) }
