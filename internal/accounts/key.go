package accounts

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/stint/stint/internal/request/identity"
)

// A Key is what is stored of an API key. The key itself never is.
type Key struct {
	// Name stands for the key in rules and reports, and no two stored keys share
	// one. The default is made from the hash.
	Name string `json:"name"`
	// User defaults to Name.
	User string `json:"user,omitempty"`
	Org  string `json:"org,omitempty"`
	// Plan applies if none of the caller's accounts has one.
	Plan string `json:"plan,omitempty"`
	// Expires is when the key stops working, or zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

// A HashedKey is a key as it is stored.
type HashedKey struct {
	Key
	Hash [sha256.Size]byte
}

// The stored format. A key is a row of keysTable under the first 16 hex digits of
// its hash, which are also in its default name. The value has these fields, with
// tabs between: the version, the other 48 digits, name, user, org, plan and expiry.
// A key with a name of its own also has a row in keyNamesTable, which leads to it.
const (
	keysTable     = "keys"
	keyNamesTable = "key-names"

	defaultNamePrefix = "key-"
)

var defaultNameShape = regexp.MustCompile(`^key-[0-9a-f]{16}$`)

func keyRow(hash [sha256.Size]byte) string { return hex.EncodeToString(hash[:8]) }

func (k *HashedKey) row() string { return keyRow(k.Hash) }

// named reports whether the key has a name of its own.
func (k *HashedKey) named() bool { return k.Name != defaultNamePrefix+k.row() }

// Complete fills in the defaults, and says what is wrong with the key, if anything.
func (k *HashedKey) Complete() error {
	k.Name = cmp.Or(k.Name, defaultNamePrefix+k.row())
	k.User = cmp.Or(k.User, k.Name)
	if k.named() && defaultNameShape.MatchString(k.Name) {
		return fmt.Errorf("name %q has the shape that Stint gives to other keys; choose another, or leave it out", k.Name)
	}
	if k.Name == "." || k.Name == ".." {
		return fmt.Errorf("name %q cannot stand in a URL, so the key could not be revoked; choose another", k.Name)
	}
	if year := k.Expires.UTC().Year(); year < 1 || year > 9999 {
		return errors.New("expires is not in the years 1 to 9999")
	}
	return cmp.Or(checkText("name", k.Name), checkText("user", k.User), checkText("org", k.Org), checkText("plan", k.Plan))
}

func (k *HashedKey) encode() string {
	var expires string
	if !k.Expires.IsZero() {
		expires = k.Expires.UTC().Format(time.RFC3339Nano)
	}
	return strings.Join([]string{formatVersion, hex.EncodeToString(k.Hash[8:]), k.Name, k.User, k.Org, k.Plan, expires}, "\t")
}

func decodeKey(row, value string) (*HashedKey, error) {
	fields := strings.Split(value, "\t")
	if len(fields) != 7 || fields[0] != formatVersion {
		return nil, fmt.Errorf("key %q: %w", row, errFormat)
	}
	k := &HashedKey{Key: Key{Name: fields[2], User: fields[3], Org: fields[4], Plan: fields[5]}}
	var badHash, badTime error
	k.Hash, badHash = identity.ParseHash(row + fields[1])
	if fields[6] != "" {
		k.Expires, badTime = time.Parse(time.RFC3339Nano, fields[6])
	}
	if badHash != nil || badTime != nil {
		return nil, fmt.Errorf("key %q: %w", row, errFormat)
	}
	return k, nil
}

// packKey returns the form in which a node holds a key: the 24 bytes of the hash that are
// not in the row, and then the stored fields from the name on, less those that have their defaults.
func packKey(row, value string) (string, error) {
	k, err := decodeKey(row, value)
	if err != nil {
		return "", err
	}
	if k.User == k.Name {
		k.User = ""
	}
	if strings.TrimPrefix(k.Name, defaultNamePrefix) == row && k.Name != row {
		k.Name = ""
	}
	expires := value[strings.LastIndexByte(value, '\t')+1:]
	return string(k.Hash[8:]) + strings.TrimRight(k.Name+"\t"+k.User+"\t"+k.Org+"\t"+k.Plan+"\t"+expires, "\t"), nil
}

func unpackKey(row, packed string) *HashedKey {
	k := new(HashedKey)
	_, _ = hex.Decode(k.Hash[:8], []byte(row)) // packKey has checked it all
	rest := packed[copy(k.Hash[8:], packed):]
	for _, field := range [...]*string{&k.Name, &k.User, &k.Org, &k.Plan} {
		*field, rest, _ = strings.Cut(rest, "\t")
	}
	if rest != "" {
		k.Expires, _ = time.Parse(time.RFC3339Nano, rest)
	}
	if k.Name == "" {
		k.Name = defaultNamePrefix + row
	}
	k.User = cmp.Or(k.User, k.Name)
	return k
}

// BelongsTo reports whether an account is the key's own, its user's or its org's.
func (k Key) BelongsTo(kind Kind, name string) bool {
	return kind == APIKey && k.Name == name || kind == User && k.User == name || kind == Org && k.Org == name
}
