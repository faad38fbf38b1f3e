// Package migrate runs the code in docs/migrating.md beside gobreaker, go-retryablehttp and
// failsafe-go, and shows the differences in behaviour that the page warns of.
package migrate
