package accesslog

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const plain = `192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 1`

// entries reads a file, and spells its requests.
func entries(t *testing.T, config Config, contents ...string) (shown []string, summary Summary, err error) {
	t.Helper()
	log, err := Open(files(t, contents...), config)
	if err != nil {
		return nil, summary, err
	}
	defer log.Close()
	summary, err = log.Each(t.Context(), func(e *Entry) error {
		shown = append(shown, show(e))
		return nil
	})
	return shown, summary, err
}

func TestEachWrapperComesOffEachFormat(t *testing.T) {
	const at = "2025-03-03T10:00:08.123456789Z "
	docker := func(text string) string {
		quoted, _ := json.Marshal(text)
		return `{"log":` + string(quoted) + `,"stream":"stdout","time":"2025-03-03T10:00:08Z"}`
	}
	for name, wrap := range map[string]func(string) string{
		"syslog":               func(line string) string { return "Mar  3 10:00:08 web1 nginx: " + line },
		"syslog, as sent":      func(line string) string { return "<134>Mar 13 10:00:08 haproxy[7]: " + line },
		"syslog's tag alone":   func(line string) string { return "haproxy[7]: " + line },
		"rsyslog":              func(line string) string { return "2025-03-03T11:00:08.123456+01:00 web1 nginx[12]: " + line },
		"RFC 5424":             func(line string) string { return `<134>1 ` + at + `web1 nginx 12 - [origin ip="10.0.0.1"] ` + line },
		"RFC 5424, no data":    func(line string) string { return `<134>1 ` + at + `web1 nginx 12 - - ` + line },
		"CRI":                  func(line string) string { return at + "stdout F " + line },
		"CRI, split":           func(line string) string { return at + "stdout P " + line[:5] + "\n" + at + "stdout F " + line[5:] },
		"Docker":               func(line string) string { return docker(line + "\n") },
		"Docker, split":        func(line string) string { return docker(line[:20]) + "\n" + docker(line[20:]+"\n") },
		"kubectl":              func(line string) string { return "[pod/web-1/nginx] " + line },
		"kubectl's timestamps": func(line string) string { return "[pod/web-1/nginx] " + at + line },
		"Compose's timestamps": func(line string) string { return "web-1  | " + at + line },
	} {
		for _, c := range lines {
			got, summary, err := entries(t, Config{}, wrap(c.line))
			if err != nil || !slices.Equal(got, []string{c.want}) || summary.SkippedLines() > 0 {
				t.Errorf("%s around %s:\n got %q, %+v, %v\nwant %s", name, c.format, got, summary, err, c.want)
			}
		}
	}
}

func TestTablesFollowTheirHeading(t *testing.T) {
	const cloudFrontRow = "2025-03-03\t10:00:07\tFRA2\t703\t192.0.2.1\tGET\td1.cloudfront.net\t/a\t200\t-\tcurl/8%20(x)\tb=1\t-\tMiss\tid\tshop\thttps\t62\t0.113\t-\tTLSv1.3"
	const cloudFrontWant = "10:00:07 192.0.2.1 GET shop/a ?b=1 200 703B 113ms User-Agent=curl/8 (x)"
	const row = "10:00:07 192.0.2.1 GET /a 200"
	for _, c := range []struct{ format, file, want string }{
		{"IIS", "#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n#Date: 2025-03-03 10:00:00\n" +
			"#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) sc-status sc-win32-status time-taken\n" +
			"2025-03-03 10:00:07 10.0.0.1 GET /a b=1 80 ann 192.0.2.1 curl/8+(x) 200 0 15", "10:00:07 192.0.2.1 GET /a ?b=1 user=ann 200 15ms User-Agent=curl/8 (x)"},
		{"W3C", "#Fields: c-ip sc-status\n#Fields: time c-ip cs-method cs-uri date sc-status time-taken\n10:00:07 192.0.2.1 GET /a 2025-03-03 200 15", row},
		{"W3C", "#Fields: date time c-ip cs-method cs-uri X-Forwarded-For\n2025-03-03 10:00:07 10.0.0.1 GET /a 192.0.2.7,+192.0.2.1", "10:00:07 10.0.0.1 GET /a X-Forwarded-For=192.0.2.7, 192.0.2.1"},
		{"W3C", "#Fields: date-local time-local c-ip cs-method cs-uri cs(Cookie) sc-status TimeTakenMS\n" + `2025-03-03 10:00:07 "192.0.2.1" GET /a "a=1; b=+" 200 15`, row + " 15ms Cookie=a=1; b=+"},
		{"W3C", "#Fields: date time c-ip cs-method cs-uri cs(Cookie) sc-status cs(Referer)\n" + `2025-03-03 10:00:07 192.0.2.1 GET /a "a 200 b"`, row + ` Cookie="a Referer=b"`},
		{"W3C", "#Fields: date time c-ip cs-method cs-uri\n" + `"2025-03-03" "10:00:07" "192.0.2.1" "GET" "/a"`, "10:00:07 192.0.2.1 GET /a"},
		{"CloudFront", "#Version: 1.0\n#Fields: " + cloudFrontFields + " ssl-protocol\n" + cloudFrontRow, cloudFrontWant},
		{"CloudFront", cloudFrontRow, cloudFrontWant},
		{"CSV", "time,client_ip,method,path,status\n2025-03-03T10:00:07Z,192.0.2.1,GET,/a,200", row},
		{"CSV", "\ufeffsep=;\r\nDate;Time;Client IP;Method;URL;Status Code\r\n;;;;;\r\n2025-03-03;10:00:07;192.0.2.1;GET;/a;200\r\n", row},
		{"CSV", "timestamp\tip\trequest\tstatus\n2025-03-03 10:00:07 UTC\t192.0.2.1\tGET /a HTTP/1.1\t200", row},
		{"CSV", `"User Agent", "time", "ip", "request"` + "\n" + `"a, ""b""", "2025-03-03 10:00:07.5", "192.0.2.1", "GET /a"`, `10:00:07.5 192.0.2.1 GET /a User-Agent=a, "b"`},
	} {
		got, summary, err := entries(t, Config{}, c.file)
		if err != nil || !slices.Equal(got, []string{c.want}) || summary.SkippedLines() > 0 || summary.Formats[0] != c.format {
			t.Errorf("%s\n got %q, %+v, %v\nwant %s: %s", c.file, got, summary, err, c.format, c.want)
		}
	}
}

func TestACSVThatLacksAColumnSaysWhichItNeeds(t *testing.T) {
	_, _, err := entries(t, Config{}, "time,ip,path,status\n2025-03-03T10:00:07Z,192.0.2.1,/a,200")
	if err == nil || !strings.Contains(err.Error(), "method and path") {
		t.Errorf("got %v", err)
	}
}

func TestATimeWithNoZoneIsUTCUnlessOneIsGiven(t *testing.T) {
	const haproxy = `192.0.2.1:5 [03/Mar/2025:10:00:07.000] fe be/s 0/0/0/0/0 200 1 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"`
	const w3c = "#Fields: date time c-ip cs-method cs-uri\n2025-03-03 10:00:07 192.0.2.1 GET /a" // always UTC
	for _, c := range []struct{ format, zone, file, want string }{
		{"", "", haproxy, "10:00:07"}, {"", "Asia/Tokyo", haproxy, "01:00:07"}, {"", "Asia/Tokyo", plain, "10:00:07"}, {"", "Asia/Tokyo", w3c, "10:00:07"},
		{"", "Asia/Tokyo", strings.Replace(w3c, "date time", "date-local time-local", 1), "01:00:07"},
		{`$time_iso8601|$remote_addr|$request`, "Europe/Berlin", "2025-03-03 10:00:07|192.0.2.1|GET /a", "09:00:07"},
		{`$time_iso8601 $remote_addr $request`, "", "2025-03-03T10:00:07Z 192.0.2.1 GET /a", "10:00:07"}, // not a wrapper's time
	} {
		if got, _, err := entries(t, Config{Format: c.format, Timezone: c.zone}, c.file); err != nil || !strings.HasPrefix(got[0], c.want) {
			t.Errorf("%s in %q: got %q, %v; want %s", c.file, c.zone, got, err, c.want)
		}
	}
	if _, _, err := entries(t, Config{Timezone: "Mars"}, plain); err == nil || !strings.Contains(err.Error(), "tz database") {
		t.Errorf("got %v", err)
	}
}

func TestADurationIsUsedOnlyIfItsUnitIsKnown(t *testing.T) {
	for field, want := range map[string]string{
		`"duration":40`: "", `"request_time":900`: "", `"response_code":0,"duration":40`: "",
		`"duration":"40ms"`: " 40ms", `"request_time":0.040`: " 40ms", `"duration_us":900`: " 900µs", `"duration":40,"duration_ms":40`: " 40ms",
	} {
		got, summary, err := entries(t, Config{}, `{"time":"2025-03-03T10:00:07Z","ip":"192.0.2.1","request":"GET /a",`+field+"}")
		if err != nil || got[0] != "10:00:07 192.0.2.1 GET /a"+want || (summary.NoUnit == 1) != (want == "") {
			t.Errorf("%s: got %q, %+v, %v", field, got, summary, err)
		}
	}
}

func TestAnAddressInPlaceOfTheHostAsksForTheLayout(t *testing.T) {
	file := "198.51.100.1 " + plain + "\n- " + plain + "\n198.51.100.2, 10.0.0.1 " + plain
	_, _, err := entries(t, Config{}, file)
	format := regexp.MustCompile(`--log-format '(.*)'`).FindStringSubmatch(fmt.Sprint(err))
	if format == nil {
		t.Fatalf("got %v", err)
	}
	got, _, err := entries(t, Config{Format: format[1]}, file)
	if err != nil || len(got) != 3 || got[2] != "10:00:07 192.0.2.1 GET /a 200 1B X-Forwarded-For=198.51.100.2, 10.0.0.1" {
		t.Errorf("with the suggested format: got %q, %v", got, err)
	}
	if got, _, err = entries(t, Config{}, "198.51.100.1 "+plain+"\nshop "+plain); err != nil || len(got) != 2 {
		t.Errorf("beside a host's name: got %q, %v", got, err)
	}
}

func TestAFileOfOnlyNoiseIsPassedOver(t *testing.T) {
	const noise = `192.0.2.9 - - ` + stamp + ` "-" 400 0 "-" "-"`
	if got, summary, err := entries(t, Config{}, plain, noise); err != nil || len(got) != 1 || summary.SkippedLines() != 1 {
		t.Errorf("got %q, %+v, %v", got, summary, err)
	}
	if _, _, err := entries(t, Config{}, noise, ""); err == nil || !strings.Contains(err.Error(), "has no method and path") {
		t.Errorf("alone: got %v", err)
	}
}

func TestCompressedFiles(t *testing.T) {
	var packed [2]bytes.Buffer
	zstdWriter, _ := zstd.NewWriter(&packed[0])
	xzWriter, _ := xz.NewWriter(&packed[1])
	for _, w := range []io.WriteCloser{zstdWriter, xzWriter} {
		_, _ = io.WriteString(w, plain+"\n")
		_ = w.Close()
	}
	bzipped, _ := base64.StdEncoding.DecodeString("QlpoOTFBWSZTWXJsxxcAABPfgAAQUAv6sALCRAogABAAIABUUaDQAB6gRT9KeahG1GmhppPELL3efzPREhFOM2Lcy7FhnV0JS7X8ZyRAoFItjJnoK6x7fD4u5IpwoSDk2Y4u") // of plain; Go cannot write bzip2
	for name, content := range map[string]string{"zstd": packed[0].String(), "xz": packed[1].String(), "bzip2": string(bzipped)} {
		if got, _, err := entries(t, Config{}, content); err != nil || !slices.Equal(got, []string{"10:00:07 192.0.2.1 GET /a 200 1B"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if _, _, err := entries(t, Config{}, content[:len(content)-12]); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s, cut short: got %v", name, err)
		}
	}
}

func TestTimesAndNumbersAsSpreadsheetsWriteThem(t *testing.T) {
	want := Entry{Start: time.Date(2025, 3, 4, 11, 59, 58, 250e6, time.UTC).UnixMicro(), Duration: 2250 * time.Millisecond, Status: 404, Bytes: 12500}
	for _, row := range []string{
		"2025-03-04 12:00:00.500;404;12500;2.25", "04.03.2025 12:00:00,500;404,0;12.500;2,25", "4.3.2025 12:00:00.5;404.0;12,500;2.25 s",
		"Mar 4, 2025 @ 12:00:00.500;404;12 500;2250 ms", "4 March 2025 12:00:00.5;404.00;12500.0;2.25", "04-Mar-2025 12:00:00.5;404;12500;2.25",
	} {
		p, e := new(parser), new(Entry)
		_, _ = p.parse("time;status;bytes;duration_s;ip;request", e)
		_, err := p.parse(row+";192.0.2.1;GET /", e)
		if err != nil || e.Start != want.Start || e.Duration != want.Duration || e.Status != want.Status || e.Bytes != want.Bytes {
			t.Errorf("%s: %+v, %v", row, e, err)
		}
	}
	for text, want := range map[string]int64{"1,234,567": 1234567, "12,50": 0, "1234,567": 0, "1,23,456": 0, ",500": 0, "-4.0": 0, "5 kB": 0} {
		if got := natural(text); got != want {
			t.Errorf("%q is read as %d, want %d", text, got, want)
		}
	}
	got, _, err := entries(t, Config{}, "time,ip,request,duration_s\n04.03.2025 12:00:00,192.0.2.1,GET /,0.25")
	if err != nil || !strings.HasPrefix(got[0], "12:00:00 ") {
		t.Errorf("a whole second after a date with dots: %v, %v", got, err)
	}
	for duration, unread := range map[string]int64{`"1,250"`: 1, "3 kg": 1, "0.000": 0, "-1": 0, "": 0} {
		_, summary, err := entries(t, Config{}, "time,ip,request,duration_ms\n2025-03-04 12:00:00,192.0.2.1,GET /,"+duration)
		if err != nil || summary.NoUnit != unread {
			t.Errorf("a duration of %s: %d unread, %v", duration, summary.NoUnit, err)
		}
	}
}
