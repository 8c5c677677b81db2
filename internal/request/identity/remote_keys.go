package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/request/clientaddr"
)

const (
	// refreshEvery is how long a key that the issuer withdrew may go on working.
	refreshEvery = 5 * time.Minute
	// retryEvery spaces out the fetches that unknown key ids cause. After a failure
	// the pause is firstRetry, and doubles up to this.
	retryEvery = 5 * time.Second
	firstRetry = 100 * time.Millisecond
	// maxFetchWait is how long requests wait for a fetch, from when it starts.
	maxFetchWait = time.Second
	// maxFirstWait is that time while there are no keys at all.
	maxFirstWait = 3 * time.Second
	// grace covers the requests that were being decided as late keys arrived.
	grace        = time.Second
	fetchTimeout = 10 * time.Second
	maxJWKSSize  = 1 << 20
)

// remoteKeys is a key set at a URL. Requests start its fetches, one at a time. One
// that fails is repeated until it succeeds, and meanwhile the last good set stays in
// use. A nil remoteKeys has no keys.
type remoteKeys struct {
	url     *url.URL
	client  *http.Client
	log     *slog.Logger
	saved   *savedKeys // nil without a state folder
	created time.Time
	ctx     context.Context // ends at close
	cancel  context.CancelFunc

	keys atomic.Pointer[keySet]
	due  atomic.Int64 // the time of the next refresh, since created
	// behindUntil is when [remoteKeys.behind] stops holding, since created.
	behindUntil atomic.Int64

	mu       sync.Mutex
	started  time.Time     // of the last fetch
	fetching chan struct{} // closed when the fetch under way ends; else nil
}

func newRemoteKeys(address string, log *slog.Logger) (*remoteKeys, error) {
	u, err := url.Parse(address)
	if err != nil || !isSafeURL(u) {
		return nil, errors.New("jwks_url: write a URL that starts with https://; http:// is only for a host on your own network")
	}
	r := &remoteKeys{url: u, log: log, created: time.Now()}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.client = &http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 3 || next.URL.Scheme != "https" && (u.Scheme == "https" || next.URL.Host != u.Host) {
			return errors.New("it redirects too often, or to an address that is not https")
		}
		return nil
	}}
	return r, nil
}

// isSafeURL reports whether keys from u cannot be tampered with on the way: it is
// https, or the host is on a private network.
func isSafeURL(u *url.URL) bool {
	host := u.Hostname()
	if u.Scheme != "http" || host == "" {
		return u.Scheme == "https" && host != ""
	}
	if addr := clientaddr.Parse(host); addr.IsValid() {
		return clientaddr.Private.Contains(addr)
	}
	dot := strings.LastIndexByte(host, '.')
	return dot < 0 || slices.Contains([]string{".local", ".internal", ".svc", ".localhost"}, host[dot:])
}

func (r *remoteKeys) inherit(old *remoteKeys) {
	if old == nil {
		return
	}
	if old.url.String() == r.url.String() {
		r.keys.Store(old.keys.Load())
	}
	old.mu.Lock()
	defer old.mu.Unlock()
	if old.fetching != nil { // closing old will cut short the requests that wait for it
		r.behindUntil.Store(int64(grace))
	}
}

// restore starts from the key set that is saved in dir, and saves each later one there.
func (r *remoteKeys) restore(dir string) {
	r.saved = newSavedKeys(dir, r.url.String())
	if r.keys.Load() != nil {
		return
	}
	keys, err := r.saved.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("cannot use the saved key set, so waiting for jwks_url", "file", r.saved.path, "error", err)
	}
	r.keys.Store(keys)
}

// behind reports whether a fetch is failing or late, so that a good token may not verify.
func (r *remoteKeys) behind() bool {
	return r != nil && time.Since(r.created) < time.Duration(r.behindUntil.Load())
}

// current returns the keys at once, and starts a refresh if one is due.
func (r *remoteKeys) current() *keySet {
	if r == nil {
		return nil
	}
	if time.Since(r.created) >= time.Duration(r.due.Load()) {
		r.start()
	}
	return r.keys.Load()
}

// await is for a token whose key is unknown. It waits for a fetch and returns the
// keys. It returns the old ones if there was a fetch lately, or this one is slow.
func (r *remoteKeys) await(ctx context.Context) *keySet {
	if r == nil {
		return nil
	}
	if done, started := r.start(); done != nil {
		wait := maxFetchWait
		if r.keys.Load() == nil {
			wait = maxFirstWait
		}
		ctx, cancel := context.WithDeadline(ctx, started.Add(wait))
		defer cancel()
		select {
		case <-done:
		case <-ctx.Done():
			r.noteLate()
		}
	}
	return r.keys.Load()
}

// noteLate records that a request could not wait for the fetch under way.
func (r *remoteKeys) noteLate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching != nil {
		r.behindUntil.Store(math.MaxInt64) // until the fetch ends
	}
}

// start returns the fetch that is under way, having begun one if it may.
func (r *remoteKeys) start() (done <-chan struct{}, started time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching == nil && r.ctx.Err() == nil && time.Since(r.started) >= retryEvery {
		r.started, r.fetching = time.Now(), make(chan struct{})
		r.due.Store(int64(time.Since(r.created) + retryEvery))
		go r.refresh()
	}
	return r.fetching, r.started
}

// refresh fetches until it has a key set, or is closed.
func (r *remoteKeys) refresh() {
	err := r.update()
	if err != nil && r.ctx.Err() == nil {
		r.log.Warn("cannot fetch jwks_url, and will keep trying; any keys already fetched stay in use", "host", r.url.Host, "error", err)
		r.behindUntil.Store(math.MaxInt64)
		for pause := firstRetry; err != nil && r.ctx.Err() == nil; pause = min(2*pause, retryEvery) {
			select {
			case <-time.After(pause):
				err = r.update()
			case <-r.ctx.Done():
			}
		}
		if err == nil {
			r.log.Info("jwks_url answers again", "host", r.url.Host)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.behindUntil.Load() == math.MaxInt64 {
		r.behindUntil.Store(int64(time.Since(r.created) + grace))
	}
	close(r.fetching)
	r.fetching = nil
}

// update fetches the key set once.
func (r *remoteKeys) update() error {
	data, err := r.fetch()
	if err != nil {
		return err
	}
	keys, err := parseJWKS(data)
	if err != nil {
		return err
	}
	r.due.Store(int64(time.Since(r.created) + refreshEvery))
	if !reflect.DeepEqual(keys, r.keys.Load()) { // a new set empties the token cache
		r.keys.Store(keys)
	}
	if r.saved != nil {
		if err := r.saved.save(data); err != nil {
			r.log.Warn("cannot save the key set, so a restart will need jwks_url to answer", "error", err)
		}
	}
	return nil
}

func (r *remoteKeys) fetch() ([]byte, error) {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.url.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // fetches are minutes apart
	response, err := r.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the reply has status %d", response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxJWKSSize+1))
	if len(data) > maxJWKSSize {
		return nil, errors.New("the reply is over 1 MiB, which is too large for a key set")
	}
	return []byte(yamlfile.Text(data)), err // a web server sends a file's byte-order mark too
}

func (r *remoteKeys) close() {
	r.cancel()
	if done, _ := r.start(); done != nil {
		<-done
	}
}
