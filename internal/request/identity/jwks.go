package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// maxFetchedKeys bounds the checks that a token with no key id can cost.
const maxFetchedKeys = 100

// A jwk is one key of a set, as RFC 7517 writes it.
type jwk struct{ Kty, Kid, Alg, Use, Crv, N, E, X, Y string }

var curves = map[string]elliptic.Curve{"P-256": elliptic.P256(), "P-384": elliptic.P384(), "P-521": elliptic.P521()}

// parseJWKS passes over the keys that it cannot use, as the RFC asks. Those
// include secrets, which prove nothing once they are published.
func parseJWKS(data []byte) (*keySet, error) {
	var document struct{ Keys []json.RawMessage }
	err := json.Unmarshal(data, &document)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && bytes.Contains(data, []byte(`"keys"`)) {
		return nil, fmt.Errorf("the key set is not valid JSON, at byte %d: %w", syntax.Offset, err)
	}
	if err != nil || document.Keys == nil {
		return nil, errors.New(`the reply is not a key set; jwks_url is the "jwks_uri" in the provider's openid-configuration`)
	}
	s := &keySet{}
	for _, text := range document.Keys {
		var k jwk
		if json.Unmarshal(text, &k) != nil {
			continue
		}
		if k.Alg == algEd25519 {
			k.Alg = jwt.SigningMethodEdDSA.Alg()
		}
		if public := k.public(); (k.Use == "" || k.Use == "sig") && checkPublic(public) == nil && len(s.keys) < maxFetchedKeys {
			s.keys = append(s.keys, key{id: k.Kid, algorithm: k.Alg, material: public})
		}
	}
	if len(s.keys) == 0 {
		return nil, errors.New("the key set has no RSA, ECDSA or Ed25519 signing key")
	}
	return s, nil
}

// public is nil for a key that is malformed or of another kind.
func (k jwk) public() any {
	switch k.Kty {
	case "RSA":
		if e := new(big.Int).SetBytes(fromBase64(k.E)); e.BitLen() > 1 && e.BitLen() < 32 {
			return &rsa.PublicKey{N: new(big.Int).SetBytes(fromBase64(k.N)), E: int(e.Int64())}
		}
	case "EC":
		if curve := curves[k.Crv]; curve != nil {
			size := (curve.Params().BitSize + 7) / 8
			point := slices.Concat([]byte{4}, padded(fromBase64(k.X), size), padded(fromBase64(k.Y), size))
			if public, err := ecdsa.ParseUncompressedPublicKey(curve, point); err == nil {
				return public
			}
		}
	case "OKP":
		if x := fromBase64(k.X); k.Crv == "Ed25519" && len(x) == ed25519.PublicKeySize {
			return ed25519.PublicKey(x)
		}
	}
	return nil
}

func fromBase64(text string) []byte {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return data
}

// padded restores the leading zeros that some issuers drop.
func padded(number []byte, size int) []byte {
	return append(make([]byte, max(size-len(number), 0)), number...)
}
