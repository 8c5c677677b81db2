package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/request/clientaddr"
)

// maxAddressFile has room for a million IPv4 ranges.
const maxAddressFile = 32 << 20

// AddressFiles are the files of addresses that a policy names.
type AddressFiles struct {
	paths []string
	// Read is what Stamp was just before they were read.
	Read string
}

// AddressFiles lists those that [Parse] read, well or not.
func (s *Spec) AddressFiles() AddressFiles { return s.source.addressFiles }

// Stamp changes when any of the files does. It reads none of them, as they may be large.
func (f AddressFiles) Stamp() string {
	var stamp strings.Builder
	for _, path := range f.paths {
		stamp.WriteString(stampOf(path))
	}
	return stamp.String()
}

func stampOf(path string) string {
	target, _ := filepath.EvalSymlinks(path) // Stat fails too
	info, err := os.Stat(path)
	if err != nil {
		return "missing\n"
	}
	return fmt.Sprintln(target, info.Size(), info.ModTime().UnixNano(), info.Mode())
}

// withAddressFiles decodes the values that may name a file of addresses, and reports false for any other.
func (d *decoder) withAddressFiles(n *node, into any, name string) bool {
	switch v := into.(type) {
	case *string:
		if name != "ip" || n.Kind != yamlfile.Map {
			return false
		}
		*v = d.addressFile(n, name)
	case *[]netip.Prefix:
		for _, item := range n.List() {
			if item.Kind == yamlfile.Map {
				label := d.addressFile(item, name)
				*v = append(*v, d.addresses[label]...)
			} else {
				d.special(&node{Kind: yamlfile.List, Items: []*node{item}}, v, name)
			}
		}
	default:
		return false
	}
	return true
}

// addressFile reads {file: NAME}. It returns the label under which d.addresses has the ranges.
func (d *decoder) addressFile(n *node, name string) (label string) {
	if d.mistakes.File == "" { // whoever may add a temporary rule may not read the server's files
		d.fail(n, "%s: only a policy's file can name a file of addresses; list the addresses", name)
		return ""
	}
	if len(n.Fields) != 1 || n.Fields[0].Key.Text != "file" || n.Fields[0].Value.Kind != yamlfile.Scalar {
		d.fail(n, "%s takes addresses, or a file of them as in {file: ranges.txt}", name)
		return ""
	}
	path, ok := d.text(n.Fields[0].Value, "file")
	label = "in " + path
	if _, read := d.addresses[label]; read || !ok {
		return label
	}
	path = beside(d.mistakes.File, path)
	d.addressFiles.paths = append(d.addressFiles.paths, path)
	d.addressFiles.Read += stampOf(path)
	ranges, err := readAddresses(path)
	if err != nil {
		d.fail(n, "%s: %v", name, err)
	}
	d.addresses[label] = ranges
	return label
}

// comment is the rest of a line after #, or after a ; that does not follow a value directly.
var comment = regexp.MustCompile(`#.*|(^|\s);.*`)

func readAddresses(path string) (all clientaddr.Ranges, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" { // as a download that failed leaves it
		return nil, fmt.Errorf("%s is empty; if it should list nothing, write a # comment in it", path)
	}
	number := 0
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		number++
		if strings.ContainsAny(line, "#;") {
			line = comment.ReplaceAllString(line, "")
		}
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',;`, r) })
		if line == "" {
			continue
		}
		ranges, err := clientaddr.ParseRanges(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %.60q is not an address or a range; write one on each line, as 192.0.2.1 or 10.0.0.0/8, and # before a comment", path, number, line)
		}
		all = append(all, ranges...)
	}
	return all, nil
}

func readText(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New(path + " is not a plain file")
	case info.Size() > maxAddressFile:
		return "", fmt.Errorf("%s is over %d MiB; join its addresses into ranges", path, maxAddressFile>>20)
	}
	data, err := os.ReadFile(path)
	return yamlfile.Text(data), err
}
