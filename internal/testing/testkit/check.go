package testkit

import (
	"fmt"
	"strings"
	"testing"
)

// Must ends the test if there is an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Contains fails the test unless got, as it prints, has want in it.
func Contains(t testing.TB, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v\nwant %q in it", got, want)
	}
}
