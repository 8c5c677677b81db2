package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stint/stint/internal/core/yamlfile"
)

// The sizes of RSA key that are accepted, in bits.
const minRSA, maxRSA = 2048, 8192

var (
	variableShape = regexp.MustCompile(`^[A-Z]+(_[A-Z0-9]+)*$`)
	// lineBreaks are of any system, and take in the indentation that comes with a pasted key.
	lineBreaks = regexp.MustCompile(`\s*[\r\n]\s*|^\s+`)
	// placeholder is what a shell or a template would have filled in. As a secret, anyone could guess it.
	placeholder = regexp.MustCompile(`^(\$[A-Z][A-Z0-9_]*|\$\{.*\}|\$\(.*\)|\$?\{\{.*\}\}|%[A-Z0-9_]+%|(?i:env):\w+)$`)
)

// A keySet never changes, so its address can stand for its contents.
type keySet struct{ keys []key }

type key struct {
	id, algorithm string // each may be empty, for any
	material      any
}

// fitting returns the keys that could have made a signature. A key's type
// decides its algorithms, so that a public key never serves as a secret.
func (s *keySet) fitting(method jwt.SigningMethod, id string) []any {
	if s == nil {
		return nil
	}
	var found []any
	for _, k := range s.keys {
		fits := false
		switch method := method.(type) {
		case *jwt.SigningMethodHMAC:
			_, fits = k.material.([]byte)
		case *jwt.SigningMethodRSA, *jwt.SigningMethodRSAPSS:
			_, fits = k.material.(*rsa.PublicKey)
		case *jwt.SigningMethodECDSA:
			public, ok := k.material.(*ecdsa.PublicKey)
			fits = ok && public.Params().BitSize == method.CurveBits
		case *jwt.SigningMethodEd25519:
			_, fits = k.material.(ed25519.PublicKey)
		}
		if fits && (k.algorithm == "" || k.algorithm == method.Alg()) && (k.id == "" || id == "" || k.id == id) {
			found = append(found, k.material)
		}
	}
	return found
}

// loadKeys reads the keys that do not come from a URL.
func loadKeys(config JWTConfig, locate func(string) string) (*keySet, error) {
	s := &keySet{}
	literal := func(text string) ([]byte, error) { return []byte(text), nil }
	file := func(name string) ([]byte, error) {
		data, err := yamlfile.ReadFile(locate(name))
		data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // a secret need not be text
		return data, err
	}
	secretFile := func(name string) ([]byte, error) {
		data, err := file(name)
		if failed := (*fs.PathError)(nil); errors.As(err, &failed) { // the name may be the secret itself
			return nil, fmt.Errorf("%w; name a file that holds the secret, relative to the policy", failed.Err)
		}
		return data, err
	}
	for _, source := range []struct {
		setting string
		values  []string
		read    func(string) ([]byte, error)
		add     func([]byte) error
	}{
		{"secret", config.Secret, literal, s.addSecret},
		{"secret_env", config.SecretEnv, variable, s.addSecret},
		{"secret_file", config.SecretFile, secretFile, s.addSecret},
		{"public_key", config.PublicKey, literal, s.addPEM},
		{"public_key_file", config.PublicKeyFile, file, s.addPEM},
	} {
		for _, value := range source.values {
			data, err := source.read(value)
			if err == nil {
				err = source.add(data)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", source.setting, err)
			}
		}
	}
	return s, nil
}

func variable(name string) ([]byte, error) {
	if value := os.Getenv(name); value != "" {
		return []byte(value), nil
	}
	if !variableShape.MatchString(name) { // it may be the secret itself
		return nil, errors.New("no environment variable has this name; give the name alone, as in JWT_SECRET")
	}
	return nil, fmt.Errorf("the environment variable %s is empty or not set", name)
}

// addSecret takes a secret with and without the blanks around it, since applications differ in what they trim.
func (s *keySet) addSecret(secret []byte) error {
	trimmed := bytes.Trim(secret, " \t\r\n")
	switch {
	case len(trimmed) == 0:
		return errors.New("the secret is empty")
	case bytes.Contains(secret, []byte("-----BEGIN")):
		return errors.New("this is a PEM key, with which anyone could sign; put it under public_key or public_key_file")
	case placeholder.Match(trimmed):
		return errors.New("variables are not expanded; write secret_env: NAME")
	}
	for _, form := range slices.CompactFunc([][]byte{trimmed, bytes.TrimRight(secret, "\r\n"), secret}, bytes.Equal) {
		s.keys = append(s.keys, key{material: form})
	}
	return nil
}

func (s *keySet) addPEM(data []byte) error {
	data = lineBreaks.ReplaceAll(data, []byte("\n"))
	want := len(s.keys) + bytes.Count(data, []byte("-----BEGIN")) // pem.Decode passes over a broken block
	block, rest := pem.Decode(data)
	if block == nil {
		return errors.New("there is no PEM key here; it starts with a line such as -----BEGIN PUBLIC KEY-----")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		public, err := parsePEM(block)
		if err == nil {
			err = checkPublic(public)
		}
		if err != nil {
			return err
		}
		s.keys = append(s.keys, key{material: public})
	}
	if len(s.keys) < want {
		return errors.New("one of the keys is cut short or damaged; copy it again, from its BEGIN line to its END line")
	}
	return nil
}

func parsePEM(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("a %q block is not a public key; make one with: openssl pkey -in KEY -pubout", block.Type)
}

func checkPublic(public any) error {
	switch public := public.(type) {
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minRSA || bits > maxRSA {
			return fmt.Errorf("this RSA key has %d bits; use %d to %d", bits, minRSA, maxRSA)
		}
	case *ecdsa.PublicKey, ed25519.PublicKey:
	default:
		return errors.New("this kind of key signs no JWT; use RSA, ECDSA or Ed25519")
	}
	return nil
}
