package statefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func writing(text string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, writeErr := io.WriteString(w, text)
		return errors.Join(writeErr, err)
	}
}

func wantContents(t *testing.T, f *File, want string) {
	t.Helper()
	var data []byte
	err := f.Load(func(r io.Reader) (err error) {
		data, err = io.ReadAll(r)
		return err
	})
	if err != nil || string(data) != want {
		t.Errorf("loaded %q, %v; want %q", data, err, want)
	}
}

func saved(t *testing.T, text string) *File {
	t.Helper()
	f := New(filepath.Join(t.TempDir(), "new", "usage.state"))
	t.Cleanup(f.Close)
	wantContents(t, f, "")
	if err := f.Save(writing(text, nil)); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAFailedSaveKeepsTheOldFile(t *testing.T) {
	f := saved(t, "old")
	if err := f.Save(writing("half", syscall.ENOSPC)); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	wantContents(t, f, "old")
	if _, err := os.Stat(f.path + ".new"); err == nil {
		t.Error("the half-written file is left")
	}
}

func TestADamagedFileIsSetAsideForTheSaveBefore(t *testing.T) {
	f := saved(t, "first")
	f.KeepPrevious = true
	for _, text := range []string{"second", "junk"} {
		if err := f.Save(writing(text, nil)); err != nil {
			t.Fatal(err)
		}
	}
	kept := map[string]string{}
	for _, step := range []struct{ aside, left string }{{"junk", "second"}, {"second", ""}} {
		aside, err := f.SetAside()
		if err != nil {
			t.Fatal(err)
		}
		kept[step.aside] = aside
		wantContents(t, f, step.left)
	}
	for text, aside := range kept {
		wantContents(t, New(aside), text)
	}
}

func TestARivalFailsAndASuccessorWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := saved(t, "early")
		second := New(first.path)
		defer second.Close()
		if err := second.Save(writing("rival", nil)); !errors.Is(err, ErrInUse) {
			t.Fatalf("a rival got %v", err)
		}

		first.Retire()
		time.AfterFunc(time.Minute, func() {
			if err := first.Save(writing("last", nil)); err != nil {
				t.Error(err)
			}
			first.Close()
		})
		if err := second.Lock(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantContents(t, second, "last")
	})
}
