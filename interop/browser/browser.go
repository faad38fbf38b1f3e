// Package browser starts headless Chromium, for the tests of the live page and for its picture.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// ErrMissing means that there is no Chromium to start.
var ErrMissing = errors.New("chromium is not on PATH; on Debian, apt-get install chromium")

// Start runs Chromium with a fresh profile, and returns the context of its first tab. Calling stop
// ends the browser and removes the profile.
func Start(ctx context.Context) (tab context.Context, stop func(), err error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, nil, ErrMissing
	}
	// Given no UserDataDir, chromedp makes a temporary one and removes it afterwards.
	opts := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		opts = append(opts, chromedp.Flag(name, true))
	}
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, opts...)
	tab, closeTab := chromedp.NewContext(ctx)
	stop = func() {
		_ = chromedp.Cancel(tab) // if it will not go quietly, stopProcess ends it
		closeTab()
		stopProcess()
	}
	if err := chromedp.Do(tab); err != nil {
		stop()
		return nil, nil, fmt.Errorf("starting %s: %w", path, err)
	}
	return tab, stop, nil
}

// ColorScheme makes the tab prefer "light" or "dark".
func ColorScheme(scheme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
		_, err := cdp.Call(ctx, t, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		return err
	})
}
