package accesslog

import (
	"bufio"
	"encoding/csv"
	"math/bits"
	"net/url"
	"strings"
	"sync"
	"time"
)

// maxHeading bounds the work on a line that is neither a request nor a heading.
const maxHeading = 8 << 10

// A table is a format that a heading describes: W3C's "#Fields:" line, or the first row of CSV.
type table struct {
	name    string
	columns []key
	// separator is 0 for W3C, whose lines have tabs or else spaces.
	separator rune
	// required is how many cells a row must have, to reach each column that is used.
	required int
	zone     *time.Location // nil if it is the user's to say

	// For rows with quotes. W3C's with tabs have none, so parsers can share such a table.
	row    strings.Reader
	buffer *bufio.Reader
}

var headlessCloudFront = sync.OnceValue(func() *table { return w3cTable(cloudFrontFields) })

// readHeading follows a line that is one of W3C's directives or CSV's heading, and returns
// errAbsorbed. For a line that is no heading it returns nil.
func (p *parser) readHeading(line string) error {
	if len(line) > maxHeading {
		return nil
	}
	if names, ok := strings.CutPrefix(line, "#Fields:"); ok {
		p.table = w3cTable(names)
		return errAbsorbed
	}
	for _, directive := range [...]string{"#Version:", "#Software:", "#Date:", "#Remark:", "#Start-Date:", "#End-Date:", "sep="} {
		if strings.HasPrefix(line, directive) {
			return errAbsorbed
		}
	}
	for _, separator := range ",;\t" {
		if strings.Count(line, string(separator)) < 2 {
			continue
		}
		switch t, named := csvTable(line, separator); {
		case named.lacks() == nil:
			p.table = t
			return errAbsorbed
		case bits.OnesCount32(named.present) >= 2:
			return errColumns
		}
	}
	if p.table != nil && strings.Trim(line, ",;") == "" { // an empty row
		return errAbsorbed
	}
	return nil
}

func w3cTable(names string) *table {
	t := &table{name: "W3C", zone: time.UTC, buffer: bufio.NewReader(nil)}
	for name := range strings.FieldsSeq(names) {
		t.add(columnKey(name))
		if name == "time-local" {
			t.zone = nil
		}
	}
	return t
}

// csvTable takes a line for a heading. The draft has the fields that it names.
func csvTable(line string, separator rune) (*table, *draft) {
	t, named := &table{name: "CSV", separator: separator, buffer: bufio.NewReader(nil)}, new(draft)
	for _, name := range t.split(line, separator) {
		k := columnKey(strings.TrimSpace(name))
		t.add(k)
		named.set(&k, "")
	}
	return t, named
}

// columnKey knows a name however people write it, such as "Client IP" or X-Forwarded-For.
func columnKey(name string) key {
	k := keyFor(name)
	if k.field == ignored && k.shows == nil || k.field == nanoseconds { // a spreadsheet's Duration is not Traefik's
		return keyFor(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(name)))
	}
	return k
}

func (t *table) add(k key) {
	t.columns = append(t.columns, k)
	if k.field != ignored && k.field != header {
		t.required = len(t.columns)
	}
	if k.shows != nil && t.separator == 0 {
		t.name = k.shows.name
	}
}

// cut finds the values of a row, and reports whether it has enough cells.
func (t *table) cut(line string, d *draft) bool {
	separator := t.separator
	if separator == 0 {
		separator = ' '
		if strings.IndexByte(line, '\t') >= 0 {
			separator = '\t'
		}
	}
	if (t.separator != 0 || separator == ' ') && strings.IndexByte(line, '"') >= 0 {
		// Some of W3C's writers quote values. Others log a caller's quotes as they are, and then the cells do not add up.
		if cells := t.split(line, separator); t.separator != 0 || len(cells) == len(t.columns) {
			for i := range min(len(cells), len(t.columns)) {
				t.set(i, cells[i], d)
			}
			return len(cells) >= t.required
		}
	}
	i := 0
	for more := true; more && i < len(t.columns); i++ {
		var cell string
		cell, line, more = strings.Cut(line, string(separator))
		t.set(i, cell, d)
	}
	return i >= t.required
}

func (t *table) set(column int, cell string, d *draft) {
	k := &t.columns[column]
	switch {
	case t.separator != 0:
		cell = strings.TrimSpace(cell)
		if t.separator == ';' && seconds <= k.field && k.field <= plainDuration { // where semicolons part the cells, the comma is the decimal mark
			cell = strings.Replace(cell, ",", ".", 1)
		}
	case k.field != header, strings.Contains(cell, " "): // one with a space was quoted
	case t.name == cloudFront.name: // W3C has no spaces in a value, and each server hides them in its own way
		if decoded, err := url.PathUnescape(cell); err == nil {
			cell = decoded
		}
	default:
		cell = strings.ReplaceAll(cell, "+", " ")
	}
	d.set(k, cell)
}

// split returns nothing for a row whose quotes do not pair up.
func (t *table) split(line string, separator rune) []string {
	t.row.Reset(line)
	t.buffer.Reset(&t.row)
	r := csv.NewReader(t.buffer)
	r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
	cells, _ := r.Read()
	return cells
}
