package llmusage

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/stint/stint"
)

// A Job is work that goes on after the call that started it: a response in the
// background, or a batch. Its usage shows when a later call fetches it.
type Job struct {
	ID string `json:"-"`
	// Path is where it was started, and Model the one that it runs, if that is known.
	Path  string `json:"path"`
	Model string `json:"model,omitempty"`
	// Input is the estimate of its prompt, in tokens.
	Input int64 `json:"input,omitempty"`
	// Calls is how many lines its results will have, at least.
	Calls int64 `json:"calls,omitempty"`
	// UsagePath is where its usage shows. It has the ID, so keep it only in order to ask there.
	UsagePath string `json:"usage,omitempty"`
	// Tier and Region are those that it asked for.
	Tier   string `json:"tier,omitempty"`
	Region string `json:"region,omitempty"`
	// File is set for a batch at OpenAI.
	File FileSummary `json:"file,omitzero"`
}

// A FileSummary is what a batch's input file says of its price. The batch reports only sums of tokens, which do not say it.
type FileSummary struct {
	// Longest is the longest prompt, and AudioInput the sound in all of them, in tokens.
	Longest    int64 `json:"longest,omitempty"`
	AudioInput int64 `json:"audio,omitempty"`
	Speaks     bool  `json:"speaks,omitempty"`
	Draws      bool  `json:"draws,omitempty"`
	Uses       Uses  `json:"uses"`
	// Itemized says that the batch's output file will show all that each call costs.
	Itemized bool `json:"itemized,omitempty"`
}

// applyTo prices a batch's sums as the dearest of its calls.
func (f FileSummary) applyTo(u *Usage) {
	u.Context, u.Uses = max(f.Longest, divideUp(u.prompt(), max(f.Uses[Call], 1))), f.Uses
	if u.AudioInput == 0 {
		move(f.AudioInput, &u.Input, &u.AudioInput)
	}
	switch {
	case u.AudioOutput+u.ImageOutput > 0:
	case f.Speaks:
		move(u.Output, &u.Output, &u.AudioOutput)
	case f.Draws:
		move(u.Output, &u.Output, &u.ImageOutput)
	}
}

const maxJobPath = 256

// HasResults reports whether the job's usage is in lines of results, which exist only once it has ended.
func (j Job) HasResults() bool { return isMessageBatch(j.Path) }

// Started returns the job that the response has announced so far, if any. Ask
// after each piece, so that the job is known before its caller can fetch it.
func (m *Meter) Started() (Job, bool) {
	r, e := &m.reply, &m.estimate
	if r.status.size == 0 || r.events == 0 || len(r.id) == 0 || m.status >= 300 || e.target.task > draw {
		return Job{}, false
	}
	switch string(r.status.bytes()) {
	case "queued", "validating", "in_progress":
	default:
		return Job{}, false
	}
	if m.format == stream && !r.background && !e.background { // any other stream's work ends with it
		return Job{}, false
	}
	*e = e.revised()
	asked := e.Usage()
	job := Job{
		ID: string(r.id), Path: strings.Clone(e.target.path[:min(len(e.target.path), maxJobPath)]),
		Model: e.model, Input: asked.prompt(), Tier: asked.Tier, Region: asked.Region,
	}
	if e.HasCalls() {
		job.Calls = e.calls
	} else if asked.Tier == BatchTier {
		job.File = FileSummary{Longest: e.longest, AudioInput: asked.AudioInput, Speaks: e.speaks, Draws: e.draws, Uses: asked.Uses, Itemized: !e.unitemized}
	}
	if job.UsagePath = job.Path + "/" + url.PathEscape(job.ID); job.HasResults() {
		job.UsagePath += "/results"
	}
	if model := m.answeringModel(); model != "" {
		job.Model = model
	}
	return job, true
}

// A Sighting is what one response shows of a job.
type Sighting struct {
	ID   string
	Path string
	// Used is what the job has used at least. Its Input is 0 if the response does not say.
	Used Usage
	// Over says that the job has no more to show, and Exact that Used is all that it used.
	Over, Exact bool
	// Ended says that the work has stopped, even if its usage is not shown.
	Ended bool
	// Lines is how many results of a batch were seen.
	Lines int64
	// Results is the ID of a batch's output file. If itemized is set, Used was read from that.
	Results  string
	itemized bool
	// statesTier says that Used has the tier in which the job ran, even if that is the standard one.
	statesTier bool
}

// Sighted returns what the response shows of the job that it fetches, or that it
// started. It is false if that is nothing to charge. Call it after [Meter.Settle].
func (m *Meter) Sighted() (Sighting, bool) {
	r, target := &m.reply, m.estimate.target
	s := Sighting{ID: target.id, Path: strings.Clone(target.path[:min(len(target.path), 4*maxWord)])}
	if !target.Follows() {
		s.ID = string(r.id)
	}
	s.Used, _ = r.reported()
	reported := s.Used.Tokens() > 0
	switch string(r.status.bytes()) {
	case "completed", "incomplete":
		s.Over, s.Exact, s.Ended = true, reported, true
	case "failed":
		s.Over, s.Exact, s.Ended = true, reported || r.failed(), true
	case "cancelled", "expired", "": // its usage may be yet to come
		s.Over = reported || r.lines
		s.Exact, s.Ended = s.Over, true
	}
	if r.lines {
		s.Lines = r.events
	}
	whole := m.status == http.StatusOK && !m.unreadable && !m.truncated && (reported || m.format == document)
	s.Over, s.Ended = s.Over && whole, s.Ended && whole
	s.Exact = s.Exact && s.Over && r.allReported()
	s.Used = r.withUnreported(s.Used)
	s.Used.Model, s.statesTier, s.Results = m.answeringModel(), r.terms[tierTerm].said, r.outputFile
	s.Used = r.completed(s.Used, terms{}, s.Exact)
	return s, m.status < 300 && (s.Over || s.Used.Tokens() > 0)
}

// Read takes the response to a GET of the job's UsagePath. With an error, it returns what came before that.
func (j Job) Read(head stint.Response, body io.Reader) (Sighting, error) {
	target := Target{task: follow, path: j.UsagePath}
	if j.HasResults() {
		target.task = followResults
	}
	m := NewMeter(Estimate{target: target})
	s, err := m.readAll(head, body)
	if s.Over && j.HasResults() { // no caller has cut them short
		s.Lines = max(s.Lines, j.Calls)
	}
	return s, err
}

func (m *Meter) readAll(head stint.Response, body io.Reader) (s Sighting, err error) {
	m.Respond(head)
	for piece := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = body.Read(piece)
		m.Relay(piece[:n])
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	m.truncated = err != nil
	m.Settle(head.Status)
	s, _ = m.Sighted()
	return s, err
}

// Reckon completes a sighting with what is known of the job.
func (j Job) Reckon(s Sighting) Sighting {
	// Another path may lead to another upstream, where the caller wrote the answer.
	if s.Lines < j.Calls || !strings.HasPrefix(s.Path+"/", j.Path+"/") {
		s.Over, s.Exact = false, false
	}
	if s.Used.Model == "" && s.Lines == 0 {
		s.Used.Model = j.Model
	}
	if !s.statesTier && s.Lines == 0 {
		s.Used.Tier, s.Used.Region = j.Tier, j.Region
	}
	if !s.Exact && s.Used.prompt() == 0 && s.Used.Also == nil {
		s.Used.Input = j.Input
		if j.Calls > 0 {
			s.Used.Context = divideUp(j.Input, j.Calls)
		}
	}
	if j.File != (FileSummary{}) && s.Used.Tokens() > 0 && !s.itemized {
		j.File.applyTo(&s.Used)
	}
	return s
}
