package replay

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/termtext"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

// CheckPageFile fails if path is a file that holds anything but a page. That
// keeps "--html access.log*" from overwriting the first log. It also fails where
// the page could not be saved, which is better known before a long replay than after.
func CheckPageFile(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--html: the folder %s does not exist; make it, or name a file in another", filepath.Dir(path))
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return fmt.Errorf("--html: %s is a folder; name a file, such as %s", path, filepath.Join(path, "report.html"))
	}
	ext := strings.ToLower(filepath.Ext(path))
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && ext != ".html" && ext != ".htm" {
		return fmt.Errorf("the page would overwrite %s; give --html a file of its own, such as report.html", path)
	}
	return nil
}

// SavePage writes the page to a file that only its owner can read, since it
// lists callers' addresses.
func (r *Report) SavePage(path string) error {
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o600)
}

// WriteHTML writes the report as one page, which has no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(pageStyle) }, //nolint:gosec // it is our own file
		"commas":  quantity.Commas[int64],
		"count":   quantity.Count[int64],
		"percent": percent,
		"moment":  timestamp,
		"share":   share,
		"visible": termtext.Safe, // the template escapes markup, but not a change of direction
		"traffic": func() chart { return r.chart(r.Timeline.Requests, r.Timeline.Refused, "refused") },
		"overs":   func(rule RuleReport) chart { return r.chart(rule.Timeline, rule.Timeline, rule.Verb()) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// A chart has a bar for each step of the timeline.
type chart struct {
	Label string
	// Top is the count at the top of the scale, and Middle half of it.
	Top, Middle int64
	Bars        []bar
	Ticks       []string
}

type bar struct {
	// Under and Over are heights, as percentages of the scale.
	Under, Over float64
	Title       string
}

// chart draws totals, with the part of each that was over a limit on top.
func (r *Report) chart(totals, over []int64, verb string) chart {
	t := r.Timeline
	c := chart{Label: "Requests over time, " + t.Peak(totals), Middle: roundScale((slices.Max(totals) + 1) / 2)}
	c.Top = 2 * c.Middle
	for i := range totals {
		c.Bars = append(c.Bars, bar{
			Under: share(totals[i]-over[i], c.Top), Over: share(over[i], c.Top),
			Title: fmt.Sprintf("%s: %s, %s %s", timestamp(t.at(i)), quantity.Count(t.Requests[i], "request"), quantity.Commas(over[i]), verb),
		})
	}
	layout := "2 Jan 15:04"
	if t.Step < 60 {
		layout = "15:04:05"
	}
	for half := range int64(3) {
		c.Ticks = append(c.Ticks, time.Unix(t.Start.Unix()+half*int64(len(totals))*t.Step/2, 0).UTC().Format(layout))
	}
	return c
}

// roundScale is the least number from n up that has one digit and then zeros.
func roundScale(n int64) int64 {
	unit := int64(1)
	for n > 10*unit {
		unit *= 10
	}
	return max((n+unit-1)/unit*unit, 1)
}

// share is a percentage in hundredths, rounded up so that a little still shows.
func share(part, whole int64) float64 {
	return math.Ceil(10_000*float64(part)/float64(max(whole, 1))) / 100
}
