package caller

import (
	"hash/maphash"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/clientaddr"
)

// Unknown is the [Hash] of a request with no identity and no address.
const Unknown = 0

// Hash tells callers apart for the shedder and the breaker: by the identity's user, or else
// its API key, or else the client's address.
func Hash(seed maphash.Seed, r *stint.Request) uint64 {
	switch {
	case r.Identity.User != "":
		return maphash.String(seed, r.Identity.User)
	case r.Identity.APIKey != "":
		return ^maphash.String(seed, r.Identity.APIKey)
	case r.Client.Is4(): // its own subnet, and the commonest: see shed's BenchmarkAdmitAndEnd
		return maphash.Comparable(seed, r.Client.As4())
	case r.Client.IsValid():
		subnet := clientaddr.Subnet(r.Client, clientaddr.BitsV4, clientaddr.BitsV6).Addr()
		if subnet.Is4() {
			return maphash.Comparable(seed, subnet.As4())
		}
		return maphash.Comparable(seed, subnet.As16())
	}
	return Unknown
}
