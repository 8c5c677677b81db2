package gateway

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
)

// A second of sound costs 100 millionths, and a token of text 1.
const soundBudget = `prices: {default: {input: 0, audio_input: 10, output: 1}}
rules: {name: budget, by: org, rate: $1/month, cost: llm}`

// transcriber answers in the formats of OpenAI's SDK, about a recording of 3,661.5 seconds. It refuses a recording that has changed.
func transcriber(recording string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		file, _, err := r.FormFile("file")
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		defer file.Close()
		const text = `"text":"Grüß dich. Go --> on."`
		switch got, _ := io.ReadAll(file); {
		case string(got) != recording || r.FormValue("model") != "whisper-1":
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, `{"error":{"message":"no"}}`)
		case r.FormValue(formatField) == "verbose_json":
			fmt.Fprint(w, `{"duration":3661.5,`+text+`,"segments":[{"start":0,"end":1.001,"text":" Grüß\n\ndich."},{"start":59.9996,"end":3661.5,"text":" Go --> on."}]}`)
		case r.FormValue(formatField) != "" && r.FormValue(formatField) != "json":
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, "with no length")
		case strings.HasSuffix(r.URL.Path, "/translations"):
			fmt.Fprint(w, `{`+text+`}`)
		default:
			fmt.Fprint(w, `{`+text+`,"usage":{"type":"duration","seconds":3662}}`)
		}
	}
}

// recordingForm has its fields after the file, where they are hardest to find.
func recordingForm(recording string, fields ...string) (header, body string) {
	var out bytes.Buffer
	form := multipart.NewWriter(&out)
	file, _ := form.CreateFormFile("file", "a.wav")
	_, _ = io.WriteString(file, recording)
	for i := 0; i < len(fields); i += 2 {
		_ = form.WriteField(fields[i], fields[i+1])
	}
	_ = form.Close()
	return signedIn + "Content-Type: " + form.FormDataContentType() + "\n", out.String()
}

func (r providerRig) upload(path, header, body string) reply {
	r.t.Helper()
	got := r.send("POST "+path, fmt.Sprintf("%sContent-Length: %d\n", header, len(body)), body)
	<-r.settled
	return got
}

// lengthAndText is what the transcriber's answer costs: 3,662 seconds, and 23 bytes of text at 3 to a token.
const lengthAndText = 366_200 + 8

func TestARecordingIsBilledByItsLengthInEachFormat(t *testing.T) {
	const (
		text = "Grüß dich. Go --> on.\n"
		srt  = "1\n00:00:00,000 --> 00:00:01,001\nGrüß dich.\n\n2\n00:01:00,000 --> 01:01:01,500\nGo -> on.\n\n"
		vtt  = "WEBVTT\n\n00:00:00.000 --> 00:00:01.001\nGrüß dich.\n\n00:01:00.000 --> 01:01:01.500\nGo -> on.\n\n"
	)
	for _, c := range []struct{ path, format, contentType, want string }{
		{"transcriptions", "text", "text/plain; charset=utf-8", text},
		{"transcriptions", "srt", "text/plain; charset=utf-8", srt},
		{"transcriptions", "vtt", "text/plain; charset=utf-8", vtt},
		{"transcriptions", "", "application/json", `{"text":"Grüß dich. Go --> on.","usage":{"type":"duration","seconds":3662}}`},
		{"translations", "text", "text/plain; charset=utf-8", text},
		{"translations", "", "application/json", `{"text":"Grüß dich. Go --\u003e on."}`},
	} {
		for _, size := range []int{100, 200_000} {
			for _, shared := range []string{"all", "[]"} {
				recording, fields := strings.Repeat("\r\n--", size/4), []string{"model", "whisper-1"}
				if c.format != "" {
					fields = append(fields, formatField, c.format)
				}
				r := newSharingRig(t, plain, shared, soundBudget, transcriber(recording))
				header, body := recordingForm(recording, fields...)
				got := r.upload("/v1/audio/"+c.path, header, body)
				if got.status != http.StatusOK || got.body != c.want || got.header.Get("Content-Type") != c.contentType {
					t.Errorf("%s as %q, of %d bytes: %v", c.path, c.format, size, got)
				}
				r.expectUsed("budget", 1_000_000, lengthAndText)
			}
		}
	}
}

func TestAFormatCannotHideInALongOrPackedForm(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		for size, packs := range map[int]bool{formAhead + 1000: false, 1000: true} {
			recording := strings.Repeat("x", size)
			r := newProviderRig(t, p, soundBudget, transcriber(recording))
			header, body := recordingForm(recording, "model", "whisper-1", formatField, "text")
			if packs {
				var packed bytes.Buffer
				packer := gzip.NewWriter(&packed)
				_, _ = io.WriteString(packer, body)
				_ = packer.Close()
				header, body = header+"Content-Encoding: gzip\n", packed.String()
			}
			if got := r.upload("/v1/audio/transcriptions", header, body); got.body != "Grüß dich. Go --> on.\n" {
				t.Errorf("%d bytes: %v", size, got)
			}
			r.expectUsed("budget", 1_000_000, lengthAndText)
		}
	})
}

func TestATranscriptionThatFailsSaysWhyAndIsFree(t *testing.T) {
	r := newProviderRig(t, plain, soundBudget, transcriber("sound"))
	header, body := recordingForm("noise", formatField, "srt")
	if got := r.upload("/v1/audio/transcriptions", header, body); got.status != 422 || got.body != `{"error":{"message":"no"}}` || got.header.Get("Content-Type") != "application/json" {
		t.Errorf("a refusal by the provider: %v", got)
	}
	header, body = recordingForm(strings.Repeat("x", formAhead+1000))
	if got := r.upload("/v1/audio/transcriptions", header, body[:len(body)-100]); got.status != http.StatusBadRequest {
		t.Errorf("a form with no end: %v", got)
	}
	r.expectUsed("budget", 1_000_000, 0)
}

func TestSubtitlesLoseNothingOfAnOddAnswer(t *testing.T) {
	for answer, want := range map[string]string{
		`{"text":"hi","duration":"2.5"}`: "1\n00:00:00,000 --> 00:00:02,500\nhi\n\n",
		`{"text":"","segments":[]}`:      "",
		`{"transcript":"hi"}`:            `{"transcript":"hi"}`,
		`{"text":"h`:                     `{"text":"h`,
	} {
		if got := string(new(transcript).inFormat("srt", []byte(answer))); got != want {
			t.Errorf("%s gives %q, want %q", answer, got, want)
		}
	}
}

// Groq and Azure give a length only in verbose JSON, and older servers have no such format.
func TestWhisperIsBilledByLengthWherePlainJSONHasNone(t *testing.T) {
	const byLength, bySize = 3*100 + 1, 10*1600 + 1
	for name, c := range map[string]struct {
		fields     []string
		hasVerbose bool
		want       string
		cost       int64
	}{
		"json":            {nil, true, `{"text":"hi","usage":{"seconds":3,"type":"duration"},"x_groq":{"id":"r"}}`, byLength},
		"text":            {[]string{formatField, "text"}, true, "hi\n", byLength},
		"a stream":        {[]string{"stream", "true"}, true, `{"text":"hi"}`, bySize},
		"an older server": {nil, false, `{"text":"hi"}`, bySize},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSharingRig(t, plain, "[]", soundBudget, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch {
				case r.FormValue(formatField) != "verbose_json":
					fmt.Fprint(w, `{"text":"hi"}`)
				case c.hasVerbose:
					fmt.Fprint(w, `{"task":"transcribe","language":"en","duration":2.5,"text":"hi","segments":[],"x_groq":{"id":"r"}}`)
				default:
					http.Error(w, "response_format must be text or json", http.StatusBadRequest)
				}
			})
			header, body := recordingForm(strings.Repeat("x", 200_000), append(c.fields, "model", "Whisper-large-v3")...)
			if got := r.upload("/v1/audio/transcriptions", header, body); got.body != c.want {
				t.Error(got)
			}
			r.expectUsed("budget", 1_000_000, c.cost)
		})
	}
}

func TestAtAzureThePathSaysWhetherItIsWhisper(t *testing.T) {
	for _, model := range []string{"", "whisper-1"} {
		at := transcript{path: "/openai/deployments/whisper-1/audio/transcriptions"}
		if got := at.formatFor(map[string]string{formatField: "json", "model": model}); got != "verbose_json" {
			t.Errorf("with the model %q, it asks for %s", model, got)
		}
	}
}
