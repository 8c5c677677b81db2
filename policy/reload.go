package policy

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/limiter"
	"github.com/stint/stint/internal/rules/spec"
)

// watchEvery is how often Watch looks at the files.
const watchEvery = 300 * time.Millisecond

// Status says which version of a file is in force.
type Status struct {
	File string `json:"file"`
	// Loaded is when that version was read, by the store's clock.
	Loaded time.Time `json:"loaded"`
	// Error is why the last reload failed, and empty if it did not.
	Error string `json:"error,omitempty"`
}

// Status reports on the last load.
func (p *Policy) Status() Status {
	p.loading.Lock()
	defer p.loading.Unlock()
	return p.status
}

// Reload reads the file again, and switches to it at once and as a whole.
// Requests under way end by the rules that admitted them. If the file has a
// mistake, the old rules stay. Either way it logs and sends [stint.EventReload].
//
// Key files are read again even if the policy has a mistake. When an API key has
// left its file, Reload takes a second, to be sure that the file is not half written.
func (p *Policy) Reload() error {
	if p.path == "" {
		return errors.New("policy: there is no file to reload; make the policy with Load")
	}
	policyErr, keysErr := p.reload()
	if policyErr != nil {
		p.engine.Log().Error("the policy was not reloaded, and the old one stays in force", "file", p.path, "error", policyErr)
	} else {
		p.engine.Log().Info("reloaded the policy", "file", p.path, "rules", len(p.engine.Policy().Rules))
		for _, warning := range p.Warnings() {
			p.engine.Log().Warn(warning.Message, "file", warning.File, "line", warning.Line)
		}
	}
	err := policyErr
	if keysErr != nil {
		p.engine.Log().Error("a key file was not reloaded, and its old keys stay in force, except API keys that were deleted from it", "error", keysErr)
		err = errors.Join(policyErr, keysErr)
	}
	limiter.Of(p.limiter).Emit(&stint.Event{Kind: stint.EventReload, Context: context.Background(), Err: err})
	return err
}

// reload switches the rules, and then reads the key files of whichever policy is in force.
func (p *Policy) reload() (policyErr, keysErr error) {
	p.reloading <- struct{}{}
	defer func() { <-p.reloading }()
	policyErr = p.reloadRules()
	keysErr = p.engine.ReloadKeys()
	if keysErr == nil || policyErr != nil && strings.Contains(policyErr.Error(), keysErr.Error()) {
		return policyErr, nil // the policy's error may already be about that file
	}
	p.loading.Lock()
	defer p.loading.Unlock()
	p.status.Error = errors.Join(policyErr, keysErr).Error()
	return policyErr, keysErr
}

func (p *Policy) reloadRules() error {
	p.loading.Lock()
	defer p.loading.Unlock()
	data, err := p.text()
	if err != nil {
		p.read, p.status.Error = p.fingerprintLocked(p.hashOfText(), p.addressFiles.Stamp()), err.Error()
		return err
	}
	s := p.parseLocked(data)
	if err := p.engine.Replace(s); err != nil {
		p.status.Error = err.Error()
		return err
	}
	p.loadedLocked(s)
	return nil
}

func (p *Policy) text() ([]byte, error) {
	if p.piped != nil {
		return p.piped, nil
	}
	return spec.ReadFile(p.path)
}

// parseLocked takes the fingerprint before the key files are opened, so that an
// edit made meanwhile shows as a change.
func (p *Policy) parseLocked(data []byte) *Spec {
	s := spec.Parse(p.path, data)
	p.keyFiles = append(s.IdentityConfig().Files(), s.SecretFiles()...)
	if p.engine != nil { // the policy in force keeps its files if this one is refused
		p.keyFiles = append(p.keyFiles, p.engine.Policy().Identity.Files()...)
	}
	slices.Sort(p.keyFiles)
	p.keyFiles = slices.Compact(p.keyFiles)
	p.addressFiles = s.AddressFiles()
	p.read = p.fingerprintLocked(maphash.Bytes(fingerprintSeed, data), p.addressFiles.Read)
	return s
}

// loadedLocked follows the engine to a new version of the policy.
func (p *Policy) loadedLocked(s *Spec) {
	p.guard.Follow(p.engine.Policy())
	p.status = Status{File: s.File, Loaded: p.limiter.Store().Now()}
}

// Watch reloads the policy whenever its file changes, or a file of keys or addresses
// that it names, until ctx ends. It looks at the files themselves, so a write in place,
// a rename and a swapped symlink all count. A change is taken once it has held
// still for a moment, so that a file being written is not taken half done.
func (p *Policy) Watch(ctx context.Context) {
	if p.path == "" {
		<-ctx.Done()
		return
	}
	var last fingerprint
	periodic.Every(ctx, watchEvery, func() {
		p.loading.Lock()
		now := p.fingerprintLocked(p.hashOfText(), p.addressFiles.Stamp()) // a missing file is a change, and Reload reports it
		changed := now != p.read && !p.closed
		p.loading.Unlock()
		if changed && now == last {
			_ = p.Reload() // it logs its error
		}
		last = now
	})
}

// A fingerprint changes with a policy's text, and with the files that it names. A size and
// a time would not do, since some deployments keep both.
type fingerprint struct {
	policy, keyFiles uint64
	addresses        string
}

var fingerprintSeed = maphash.MakeSeed()

func (p *Policy) fingerprintLocked(policy uint64, addressStamp string) fingerprint {
	return fingerprint{policy, hashOfFiles(p.keyFiles...), addressStamp}
}

func (p *Policy) hashOfText() uint64 {
	if p.piped != nil {
		return maphash.Bytes(fingerprintSeed, p.piped)
	}
	return hashOfFiles(p.path)
}

// hashOfFiles is [maphash.Bytes] of the files' text. It keeps none of that, as Watch reads
// up to 8 MiB of keys several times a second. A reload reports any error.
func hashOfFiles(paths ...string) uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
			_, _ = hash.WriteString("none")
		} else if file, err := os.Open(path); err == nil {
			_, _ = io.Copy(&hash, io.LimitReader(file, yamlfile.MaxSize+1))
			_ = file.Close()
		}
	}
	return hash.Sum64()
}
