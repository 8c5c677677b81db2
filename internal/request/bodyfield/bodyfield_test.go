package bodyfield

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/fakerequest"
)

const (
	jsonType  = "application/json"
	partsType = multipartType + "; boundary=B"
	testLimit = 4096
)

type sent struct{ contentType, body, query, encoding string }

func (s sent) lookup(t *testing.T, spec string) Value {
	t.Helper()
	f, err := Parse(spec)
	if err != nil {
		t.Fatal(err)
	}
	r := fakerequest.New(s.body, "Content-Type", s.contentType, "Content-Encoding", s.encoding)
	r.Query = s.query
	return Read(r, testLimit).Lookup(f)
}

func as(contentType, body string) sent { return sent{contentType: contentType, body: body} }

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func parts(headersAndValues ...string) sent {
	var body strings.Builder
	for i := 0; i < len(headersAndValues); i += 2 {
		fmt.Fprintf(&body, "--B\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n", headersAndValues[i], headersAndValues[i+1])
	}
	return as(partsType, body.String()+"--B--\r\n")
}

// An operator pastes a key as Stint shows it, so folding it again must not change it.
func TestFoldNormalizesUnicode(t *testing.T) {
	long := strings.Repeat("\ufdfa", maxNormalized) // each would become 18 characters
	for value, want := range map[string]string{
		"Jose\u0301": "jos\u00e9",
		"J\u030c":    "\u01f0",  // only the small letter has a composed form
		"\u00a8a":    "\u0308a", // the diaeresis becomes a space and a mark
		"\u00e9":     "\u00e9",  // an accent still makes another key
		long:         long,
	} {
		if got := Fold(value); got != want || Fold(got) != got {
			t.Errorf("Fold(%+.20q) = %+.20q, and then %+.20q; want %+.20q", value, got, Fold(got), want)
		}
	}
}

func TestEveryWayToSendAValueIsOneKey(t *testing.T) {
	for name, s := range map[string]sent{
		"JSON":              as(jsonType, `{"email":"kim@x.io"}`),
		"letter case":       as(jsonType, `{"EMail":"KIM@X.io"}`),
		"Unicode case":      as(jsonType, `{"email":"\u212a\u0131m@x.io"}`),
		"wide letters":      as(jsonType, `{"email":"ＫＩｍ＠x.io"}`),
		"bold letters":      as(formType, "email=𝐊𝐢m%40x.io"),
		"wide and padded":   as(jsonType, `{"email":"ｋim@x.io`+strings.Repeat(" ", 2000)+`"}`),
		"blanks":            as(jsonType, `{"email":" \tkim@x.io\u200b\u0000"}`),
		"escapes":           as(jsonType, `{"\u0065mail":"kim\u0040x.io"}`),
		"byte-order mark":   as(jsonType, "\uFEFF\n"+`{"email":"kim@x.io"}`),
		"padding":           as(jsonType, `{"pad":"`+strings.Repeat("x", 4000)+`","email":"kim@x.io"}`),
		"nested decoy":      as(jsonType, `{"a":{"email":"1"},"b":"&email=2","email":"kim@x.io"}`),
		"agreeing repeat":   as(jsonType, `{"email":"kim@x.io","email":"Kim@x.io"}`),
		"array":             as(jsonType, `{"email":["kim@x.io"]}`),
		"batch":             as(jsonType, `[{"email":"kim@x.io"}]`),
		"JSON as text":      as("text/plain", `{"email":"kim@x.io"}`),
		"JSON as a picture": as("image/png", `{"email":"kim@x.io"}`),
		"JSON as a form":    as(formType, `{"email":"kim@x.io"}`),
		"JSON with no type": as("", `{"email":"kim@x.io"}`),
		"gzip":              {contentType: jsonType, body: packed(`{"email":"kim@x.io"}`), encoding: "GZIP"},
		"form":              as(formType, "a=1&email=kim%40x.io"),
		"form in Latin-1":   as(formType+"; charset=ISO-8859-1", "email=kim%40x.io"),
		"form name":         as(formType, "+%45mail=kim%40x.io+"),
		"form array":        as(formType, "email[0]=kim%40x.io"),
		"form with junk":    as(formType, "a=%zz;b&email=kim%40x.io"),
		"multipart":         parts(`name="photo"; filename="a.png"`, "\x89PNG", `name="email"`, "kim@x.io"),
		"query":             {query: "email=kim%40x.io"},
	} {
		for _, spec := range []string{"json:email", "form:email"} {
			v := s.lookup(t, spec)
			if key, problem := v.Key(); key != "kim@x.io" || problem != nil {
				t.Errorf("%s, %s: key %q, %v", name, spec, key, problem)
			}
		}
	}
}

func TestWhatParsersDisagreeOnHasNoKey(t *testing.T) {
	pad := strings.Repeat("x", testLimit)
	for name, test := range map[string]struct {
		sent
		status int
	}{
		"padding first":      {as(jsonType, `{"p":"`+pad+`","email":"kim"}`), 413},
		"padding between":    {as(formType, "email=new&p="+pad+"&email=kim"), 413},
		"packed padding":     {sent{contentType: jsonType, body: packed(`{"p":"` + pad + `","email":"kim"}`), encoding: "gzip"}, 413},
		"repeat":             {as(jsonType, `{"email":"new","email":"kim"}`), 400},
		"repeat in capitals": {as(jsonType, `{"email":"new","EMAIL":"kim"}`), 400},
		"repeat after null":  {as(jsonType, `{"email":null,"email":"kim"}`), 400},
		"many repeats":       {as(formType, "email="+strings.Join(strings.Split("abcdefghijklmnopqrst", ""), "&email=")+"&email=kim"), 400},
		"batch":              {as(jsonType, `[{"email":"new"},{"email":"kim"}]`), 400},
		"object":             {as(jsonType, `{"email":{"$eq":"kim"}}`), 400},
		"form object":        {as(formType, "email[$eq]=kim"), 400},
		"query and body":     {sent{contentType: jsonType, body: `{"email":"new"}`, query: "email=kim"}, 400},
		"JSON and form":      {as(formType, `{"email":"new","x":"&email=kim&"}`), 400},
		"trailing text":      {as("text/plain", `{"email":"kim"} x`), 400},
		"comment":            {as("", `/**/{"email":"kim"}`), 400},
		"bare names":         {as(jsonType, `{email:'kim'}`), 400},
		"UTF-16":             {as("", "\xff\xfe{\x00}\x00"), 400},
		"NUL":                {as(jsonType, `{"email":"kim\u0000new"}`), 400},
		"bad UTF-8":          {as(formType, "email=kim%ff"), 400},
		"bad escape":         {as(formType, "email=kim%"), 400},
		"semicolon":          {as(formType, "a=1;email=kim"), 400},
		"Latin-1":            {as(formType+";charset=iso-8859-1", "email=k%C3%AFm"), 400},
		"two types":          {as(jsonType+", "+formType, "email=kim"), 400},
		"broken gzip":        {sent{contentType: jsonType, body: `{"email":"kim"}`, encoding: "gzip"}, 400},
		"repeated part":      {parts(`name="email"`, "new", `name="email"`, "kim"), 400},
		"file part":          {parts(`name="email"; filename="a"`, "kim"), 400},
		"extended name":      {parts(`name="email"; name*=utf-8''other`, "kim"), 400},
		"base64 part":        {parts("name=email\r\nContent-Transfer-Encoding: base64", "a2lt"), 400},
		"UTF-7 part":         {parts("name=email\r\nContent-Type: text/plain; charset=utf-7", "+AGs-im"), 400},
		"hidden part":        {parts("name=a", "x\n--B\nContent-Disposition: form-data; name=email\n\nkim"), 400},
		"XML":                {as("application/xml", "<a><email>kim</email></a>"), 415},
		"UTF-7":              {as(jsonType+"; charset=utf-7", `{"email":"+AGs-im"}`), 415},
		"brotli":             {sent{contentType: jsonType, body: "\x0b\x07", encoding: "br"}, 415},
		"packed form":        {sent{contentType: formType, body: packed("email=kim"), encoding: "gzip"}, 415},
	} {
		v := test.lookup(t, "json:email")
		key, problem := v.Key()
		if problem == nil || problem.Status != test.status || strings.Contains(problem.Message, "kim") {
			t.Errorf("%s: key %q, %+v; want status %d", name, key, problem, test.status)
		}
		if v.Is("kim") || v.Is("new") {
			t.Errorf("%s: wins an exemption", name)
		}
	}
}

func TestTooManyFieldsAreRefused(t *testing.T) {
	f, _ := Parse("json:email")
	for body, refused := range map[string]bool{
		"{" + strings.Repeat(`"a":1,`, maxEntries) + `"email":"kim"}`:     true,
		strings.Repeat("%&", maxEntries) + "email=kim":                    true,
		`{"a":[` + strings.Repeat(`1,`, maxEntries) + `1],"email":"kim"}`: false,
	} {
		key, problem := Read(fakerequest.New(body), 0).Lookup(f).Key()
		if refused && (problem == nil || problem.Status != 413) || !refused && key != "kim" {
			t.Errorf("%.20s: key %q, %v", body, key, problem)
		}
	}
}

func TestKeys(t *testing.T) {
	for _, test := range []struct {
		sent
		spec, want string
	}{
		{sent{}, "json:email", ""},
		{as(jsonType, `{"email":null}`), "json:email", ""},
		{as(jsonType, `{"user":"kim"}`), "json:user.email", ""},
		{as(jsonType, `{"user":{"email":"kim"}}`), "json:user.email", "kim"},
		{as(jsonType, `{"user":{"email":"kim"}}`), "form:user[email]", "kim"},
		{as(formType, "user%5Bemail%5D=kim"), "json:user.email", "kim"},
		{as(jsonType, `{"userName":"kim"}`), "json:user_name", "kim"},
		{as(jsonType, `{"_id":"a","id":4.20e1}`), "json:id", "42"},
		{as(jsonType, `{"id":9007199254740993}`), "json:id", "9007199254740993"},
		{as(jsonType, `{"stream":true}`), "json:stream", "true"},
	} {
		if key, problem := test.lookup(t, test.spec).Key(); key != test.want || problem != nil {
			t.Errorf("%s of %s = %q, %v; want %q", test.spec, test.body, key, problem, test.want)
		}
	}
}

func TestOnlyAPlainValueLoosens(t *testing.T) {
	for s, want := range map[sent]bool{
		as(jsonType, `{"a":{"kind":"ping"}}`):        true,
		as(jsonType, `{"a":{"kind":"PING"}}`):        false,
		as(jsonType, `{"a":{"Kind":"ping"}}`):        false,
		as(jsonType, `{"a":{"kind":["ping"]}}`):      false,
		as(jsonType, `{"a":{"kind":"ping"},"a":{}}`): false,
		as(jsonType, `[{"a":{"kind":"ping"}},{}]`):   false,
		as("text/plain", `{"a":{"kind":"ping"}}`):    false,
		as(formType, "a.kind=ping"):                  false,
		{query: "a.kind=ping"}:                       false,
	} {
		if got := s.lookup(t, "json:a.kind").Is("ping"); got != want {
			t.Errorf("%+v: Is = %v", s, got)
		}
	}
	if !as(formType, "kind=ping").lookup(t, "form:kind").Is("ping") {
		t.Error("a plain form field does not loosen")
	}
}

func TestParseRefusesWhatItCannotFind(t *testing.T) {
	for _, spec := range []string{"email", "xml:email", "json:", "json:a..b", "json:$.email", "json:items[0].id"} {
		if _, err := Parse(spec); err == nil || !strings.Contains(err.Error(), spec) {
			t.Errorf("Parse(%q): %v", spec, err)
		}
	}
}

// Whatever Go's own decoders would hand an application is the key, unless there is none.
func FuzzAgreesWithApplications(f *testing.F) {
	f.Add(jsonType, `{"Email":"Kim","x":[1,{"email":2}]}`, "")
	f.Add(formType, "email=kim&a=%20", "email=KIM")
	f.Add(partsType, parts(`name="email"`, "kim").body, "a=b")
	f.Fuzz(func(t *testing.T, contentType, body, query string) {
		v := sent{contentType: contentType, body: body, query: query}.lookup(t, "json:email")
		var decoded struct{ Email string }
		_ = json.NewDecoder(strings.NewReader(body)).Decode(&decoded)
		r := &http.Request{
			Method: http.MethodPost, URL: &url.URL{RawQuery: query},
			Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body)),
		}
		for _, seen := range []string{decoded.Email, r.FormValue("email")} {
			if key, problem := v.Key(); seen != "" && problem == nil && key != Fold(seen) {
				t.Fatalf("an application reads %q, but the key is %q", seen, key)
			}
		}
	})
}
