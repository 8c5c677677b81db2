package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/server/statefile"
	"github.com/stint/stint/ledgerfile"
)

// openLedger opens the file for accounts, API keys and metered usage. A handover needs
// no step for it, because two processes can take turns with the file.
func (n *node) openLedger(ctx context.Context) (ledger.Ledger, error) {
	switch {
	case n.config.StateDir == "" && n.config.StateByAddress: // nobody chose to have no folder
		return ledger.Refusing(fmt.Errorf("%w: there is no state folder; name one with --state-dir", ledger.ErrUnavailable)), nil
	case n.config.StateDir == "":
		return ledger.NewMemory(), nil
	}
	n.ledgerPath = filepath.Join(n.config.StateDir, "accounts.db")
	if addr, err := n.namesakeAddress(); err == nil && n.config.StateByAddress { // listening reports a bad address
		n.chooseLedger(ctx, addr)
	}
	if _, err := os.Stat(n.ledgerPath); err != nil {
		if others, _ := filepath.Glob(filepath.Join(n.config.StateDir, "accounts*.db")); len(others) > 0 {
			n.log.Info("starting with no accounts; if another file has this server's, rename it", "file", n.ledgerPath, "others", others)
		}
	}
	file, err := ledgerfile.Open(n.ledgerPath)
	if err != nil {
		return nil, fmt.Errorf("opening the accounts: %w", err)
	}
	n.own("accounts file", file)
	return file, nil
}

const ownerSuffix = ".owner"

// chooseLedger names the file after the address, because unrelated servers share the
// default folder and must not accept each other's keys.
//
// So that a service keeps its accounts and usage when its address changes, a note beside the file
// says which policy and upstream it was for. Each server locks its note while it runs.
func (n *node) chooseLedger(ctx context.Context, addr *net.TCPAddr) {
	name := fileNameOf(addr)
	if addr.Port == 0 { // which tells no server from another
		name += "-" + rand.Text()
	}
	n.ledgerPath = filepath.Join(n.config.StateDir, "accounts-"+name+".db")
	rules := n.config.Limit
	if n.config.PolicyFile != "" {
		rules, _ = filepath.Abs(n.config.PolicyFile) // at worst the services differ
	} else if n.config.Upstream == "" { // nothing tells this service from another
		return
	}
	service := fmt.Sprintf("%x\n", sha256.Sum256([]byte(rules+"\n"+n.config.Upstream)))
	// If there is no note, all that is lost is the move to another address.
	own := flock.New(n.ledgerPath + ownerSuffix)
	if text, _ := os.ReadFile(own.Path()); n.config.PolicyFile == "" && len(text) > 0 && string(text) != service {
		return // a trial of --limit at another service's address must not carry its files away later
	}
	n.signLedger = func() { _ = os.WriteFile(own.Path(), []byte(service), 0o600) }

	notes, _ := filepath.Glob(filepath.Join(n.config.StateDir, "accounts-*.db"+ownerSuffix))
	for _, note := range notes {
		text, _ := os.ReadFile(note) //nolint:gosec // in the state folder
		if note != own.Path() && string(text) == service && isFree(addr) {
			n.adoptFiles(ctx, note, addr)
		}
	}
	_ = os.MkdirAll(n.config.StateDir, 0o700)
	if held, _ := own.TryRLock(); held {
		n.own("accounts file's note", own)
	}
}

// isFree reports whether no server has an address. One that has would read the file of that name.
func isFree(addr *net.TCPAddr) bool {
	socket, err := net.ListenTCP("tcp", addr)
	return err == nil && socket.Close() == nil
}

// adoptFiles takes the accounts and the usage that a note is about, unless its server still runs or this one has accounts.
func (n *node) adoptFiles(ctx context.Context, note string, addr *net.TCPAddr) {
	old, lock := strings.TrimSuffix(note, ownerSuffix), flock.New(note)
	if _, err := os.Stat(n.ledgerPath); err == nil {
		return
	}
	oldAddress := strings.TrimPrefix(strings.TrimSuffix(filepath.Base(old), ".db"), "accounts-")
	if free, _ := lock.TryLock(); !free && !awaitExit(ctx, n.usagePath(oldAddress), lock) {
		return
	}
	if addr.Port != 0 { // or else the usage file's name is not known yet
		n.adoptUsage(oldAddress, fileNameOf(addr))
	}
	err := os.Rename(old, n.ledgerPath)
	_ = lock.Close()
	if err == nil {
		n.signLedger() // at once, so that the file is found again if this start fails
		n.log.Info("the address has changed, and the accounts have moved with it", "from", old, "to", n.ledgerPath)
		_ = os.Rename(meterSpool(old), meterSpool(n.ledgerPath)) // there is seldom one
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		_, _ = os.Remove(note), os.Remove(old+".lock")
	}
}

// awaitExit waits for a server that has been told to stop, and takes the lock on its note.
// It reports false if the server means to keep running.
func awaitExit(ctx context.Context, usagePath string, note *flock.Flock) bool {
	if _, err := os.Stat(usagePath); err != nil {
		return false
	}
	usage := statefile.New(usagePath)
	err := usage.Lock(ctx)
	usage.Close()
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // after its last save, it closes its accounts
	defer cancel()
	free, _ := note.TryLockContext(ctx, 20*time.Millisecond)
	return free
}

// adoptUsage moves saved usage from one address to another, unless that has some already.
func (n *node) adoptUsage(oldAddress, address string) {
	from, to := n.usagePath(oldAddress), n.usagePath(address)
	switch err := statefile.Move(from, to); {
	case err == nil:
		n.signLedger() // at once, so that the file is found again if this start fails
		n.log.Info("the address has changed, and usage and bans have moved with it", "from", from, "to", to)
	case !errors.Is(err, fs.ErrNotExist):
		n.log.Warn("the address has changed, and usage and bans cannot move with it", "from", from, "to", to, "error", err)
	}
}

// meterSpool is the folder for metered usage that is on its way to a file.
func meterSpool(ledgerPath string) string { return strings.TrimSuffix(ledgerPath, ".db") + ".metered" }

// namesakeAddress is the address of [node.namesake], before it is bound.
func (n *node) namesakeAddress() (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", n.namesake().address())
	if err == nil && (addr.IP == nil || addr.IP.IsUnspecified()) {
		addr.IP = net.IPv6unspecified
	}
	return addr, err
}
