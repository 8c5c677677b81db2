package llmusage

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxBatchFile is above the 200 MB that OpenAI takes.
const maxBatchFile = 256 << 20

var (
	plainID    = regexp.MustCompile(`^\w[\w.-]*$`)
	bodyOfLine = namesOf("body")
	// ErrHugeBatch is for a file that no provider would run.
	ErrHugeBatch = errors.New("it is over 256 MiB")
)

// InputFile is the path from which to get the calls of a batch, or "" if the request names no one file.
func (e Estimate) InputFile() string {
	return fileOfBatch(e.target.path, e.inputFile)
}

// fileOfBatch takes the path at which a batch is started.
func fileOfBatch(path, id string) string {
	prefix, isBatch := strings.CutSuffix(path, "/batches")
	if !isBatch || isMessageBatch(path) || !plainID.MatchString(id) {
		return ""
	}
	return prefix + "/files/" + id + "/content"
}

// WithFile is the estimate of a batch whose calls are the lines of a file. It reads that in fixed memory.
// The work that it names, if any, is as in [Later.Unbillable].
func (e Estimate) WithFile(file io.Reader) (whole Estimate, unbillable string, err error) {
	f := &batchFile{}
	f.scanner.listener, f.scanner.objects = f, true
	if size, err := io.Copy(f, io.LimitReader(file, maxBatchFile+1)); err != nil {
		return e, "", err
	} else if size > maxBatchFile {
		return e, "", ErrHugeBatch
	}
	f.scanner.abandon()
	e.model, e.promptBytes, e.mediaTokens, e.output = f.model, f.size-f.mediaBytes, f.mediaTokens, f.output
	e.calls, e.longest, e.uses, e.uncapped = f.lines, f.longest, Uses{}, f.uncapped
	e.unitemized = f.unitemized
	e.merge(&f.options)
	return e, f.unbillable, nil
}

// Uncapped has the tools that a batch's calls may use any number of times. The batch will not report how often they did.
func (e Estimate) Uncapped() Usage { return Usage{Model: e.model, Uses: e.uncapped} }

// A batchFile listens to lines such as {"url": "/v1/embeddings", "body": {…}}, and sums their estimates.
type batchFile struct {
	scanner         scanner
	call            request // the body of the current line
	lines           int64
	url, unbillable string
	model           string // that of every line, or else ""

	options    options
	uncapped   Uses
	unitemized bool
	// lineText is the size of the current line's text, and longest the most tokens that any line's prompt is likely to have.
	lineText, longest int64

	size, mediaBytes, mediaTokens, output int64
}

func (f *batchFile) Write(data []byte) (int, error) {
	f.size += int64(len(data))
	f.scanner.feed(data)
	return len(data), nil
}

func (f *batchFile) text(path []string, w *stringValue) {
	switch {
	case len(path) > 1 && bodyOfLine[path[0]]:
		f.lineText += w.raw
		f.call.text(path[1:], w)
	case slices.Equal(path, []string{"url"}):
		url := string(w.start)
		if strings.HasSuffix(url, "/embeddings") {
			f.call.target.task = embed
		} else if strings.Contains(url, "/images/") {
			f.call.target.task = draw
		}
		if url != f.url && f.unbillable == "" {
			f.url, f.unbillable = url, unbillableAt(plainPath(url), false)
		}
	}
}

func (f *batchFile) literal(path []string, value []byte) {
	if len(path) > 1 && bodyOfLine[path[0]] {
		f.call.literal(path[1:], value)
	}
}

func (f *batchFile) endObject(depth int) {
	if depth > 1 {
		f.call.endObject(depth - 1)
		return
	}
	call := f.call.estimate()
	for _, use := range []Use{WebSearch, FileSearch, ImageGeneration} {
		switch {
		case call.uses[use] == 0 || call.searches:
		case f.call.toolCalls == 0:
			f.uncapped[use] = 1
		default:
			call.uses[use] = f.call.toolCalls
		}
	}
	f.unitemized = f.unitemized || call.searches || call.uses[Image] > 0
	f.options.merge(&call.options)
	f.longest, f.lineText = max(f.longest, divideUp(f.lineText-f.call.mediaBytes, cautiousBytesPerToken)+call.mediaTokens), 0
	if f.lines++; f.lines == 1 {
		f.model = call.model
	} else if f.model != call.model {
		f.model = ""
	}
	f.mediaBytes, f.mediaTokens = f.mediaBytes+f.call.mediaBytes, f.mediaTokens+call.mediaTokens
	f.output, f.call = min(f.output+call.output, maxTokens), request{}
}
