package envoyimport

import (
	"errors"
	"testing"

	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/spec"
)

// A configuration either has mistakes that name their places, or is printed as a policy that loads.
func FuzzImport(f *testing.F) {
	f.Add(config)
	f.Add(inConfigMap(config))
	f.Add("{domain: a, descriptors: [{key: b, value: 'c*', descriptors: [{key: d, rate_limit: {unlimited: true}}]}, {key: b, rate_limit: {unit: day, requests_per_unit: 0}}]}")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Import([]File{{"a.yaml", []byte(text)}})
		if err != nil {
			if mistakes, _ := errors.AsType[mistake.List](err); len(mistakes) == 0 {
				t.Fatalf("the error lists no mistakes: %v", err)
			}
			return
		}
		printed, err := spec.Print(s)
		if err != nil {
			t.Fatal(err)
		}
		if _, mistakes := spec.Parse("stint.yaml", printed).Check(); mistakes.Err() != nil {
			t.Fatalf("%v in:\n%s", mistakes.Err(), printed)
		}
	})
}
