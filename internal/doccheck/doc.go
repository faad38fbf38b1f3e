// Package doccheck holds the tests that keep the manual true: its Go blocks compile, its links
// resolve, the README lists every page, and imports obey the table in docs/code.md.
package doccheck
