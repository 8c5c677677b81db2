package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/stint/stint/internal/cli/console"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/policy"
)

// APIKey holds the flags of "stint apikey".
type APIKey struct {
	File, Expires string
	Holder        identity.Holder
	FromStdin     bool
}

// Add puts a key's hash in the key file. It makes a key and prints it, unless it reads one from in.
func (k APIKey) Add(in io.Reader, out, errOut io.Writer) error {
	key, err := k.read(in, errOut)
	if err != nil {
		return err
	}
	if !k.FromStdin {
		key = identity.NewKey()
	}
	name, err := identity.AddKey(k.File, key, k.Holder)
	if err != nil {
		return err
	}
	fmt.Fprintf(errOut, "Added %s to %s. Only its hash is kept, so the key cannot be shown again.\n", name, k.File)
	if !k.FromStdin {
		_, err = fmt.Fprintln(out, key)
	}
	return err
}

// Store is Add for a running server's store.
func (k APIKey) Store(ctx context.Context, c *console.Console, in io.Reader, errOut io.Writer) error {
	key, err := k.read(in, errOut)
	if err != nil {
		return err
	}
	return c.AddKey(ctx, adminapi.NewKey{Key: policy.Key(k.Holder), Secret: key}, errOut)
}

// read sets the holder's expiry, and returns the key on standard input, if one is to be read.
func (k *APIKey) read(in io.Reader, errOut io.Writer) (key string, err error) {
	k.Holder.Expires, err = identity.ParseExpiry(k.Expires)
	if err != nil {
		return "", fmt.Errorf("--expires %q: %w", k.Expires, err)
	}
	if k.Expires != "" && k.Holder.Expires.Before(time.Now()) {
		return "", errors.New("--expires is in the past, so the key would never work")
	}
	if !k.FromStdin {
		return "", nil
	}
	if IsTerminal(in) {
		fmt.Fprintln(errOut, "Paste the key, and press Enter and then Ctrl+D.")
	}
	data, err := io.ReadAll(io.LimitReader(in, 4096))
	if err != nil {
		return "", err
	}
	key = strings.Trim(string(data), "\uFEFF \t\r\n")
	if key == "" {
		return "", errors.New("standard input is empty; pipe the key in, or leave out --stdin to have one made")
	}
	_, err = identity.HashKey(key)
	return key, err
}
