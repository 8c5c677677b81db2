package llmusage

import (
	"io"

	"github.com/stint/stint"
)

// An OpenAI batch reports only the sums of its tokens, which [Job.Reckon] prices as its dearest call. Its output
// file has the usage of each call, but may be large, so it is read only where it could change the bill.

var resultBody = parsePlace("response.body")

// OutputFile is the path of the results of a batch that has ended, or "" if the sighting names none that would help.
func (j Job) OutputFile(s Sighting) string {
	if !j.File.Itemized || !s.Ended || s.itemized {
		return ""
	}
	return fileOfBatch(j.Path, s.Results)
}

// Cheapest is the least that the sums of a batch could stand for: short prompts in text, and no use of any tool.
func (j Job) Cheapest(s Sighting) Usage {
	j.File = FileSummary{Uses: Uses{Call: j.File.Uses[Call]}}
	used := j.Reckon(s).Used
	used.Context = 1
	return used
}

// ReadOutput takes the response to a GET of [Job.OutputFile]. It returns the sums as they are if the file does not account for them.
func (j Job) ReadOutput(sums Sighting, head stint.Response, body io.Reader) (Sighting, error) {
	m := NewMeter(Estimate{target: Target{task: followResults, path: j.UsagePath}})
	m.scanner.listener = resultBodies{&m.reply}
	s, err := m.readAll(head, body)
	if !s.Exact || s.Used.Tokens() == 0 || s.Used.Tokens() < sums.Used.Tokens() {
		return sums, err
	}
	s.itemized = true
	return s, nil
}

// resultBodies shows a reply the answer within each line, as in {"custom_id": "1", "response": {"body": {…}}}.
type resultBodies struct{ reply *reply }

func inResultBody(path []string) bool {
	return len(path) > resultBody.depth && placeOf(path[:resultBody.depth]) == resultBody
}

func (b resultBodies) text(path []string, w *stringValue) {
	if inResultBody(path) && labels[placeOf(path[resultBody.depth:])] != statedTier { // an answer says "default" even in a batch
		b.reply.text(path[resultBody.depth:], w)
	}
}

func (b resultBodies) literal(path []string, value []byte) {
	if inResultBody(path) {
		b.reply.literal(path[resultBody.depth:], value)
	}
}

func (b resultBodies) endObject(depth int) {
	if depth > resultBody.depth {
		b.reply.endObject(depth - resultBody.depth)
	}
}
