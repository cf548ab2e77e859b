// Package browser tests the console in headless Chromium, against the weir binary. It
// needs chromium and chromedriver on PATH.
//
// This saves a picture of each page, in light and dark, after a minute of traffic from
// a made-up fleet. docs/start/console.png is its overview-light.png.
//
//	go test ./tools/browser -screenshots DIR
package browser
