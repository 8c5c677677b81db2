package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/bench/internal/compare"
)

// formats write one request as each program logs it by default. {ip} and the
// other names in braces are replaced.
var formats = []struct{ name, heading, line string }{
	{"combined", "", combined},
	{"combined, in syslog", "", "Mar 10 12:00:00 web1 nginx: " + combined},
	{"combined, from a CRI runtime", "", "{iso} stdout F " + combined},
	{"combined, in Docker's JSON", "", `{"log":"` + strings.ReplaceAll(combined, `"`, `\"`) + `\n","stream":"stdout","time":"{iso}"}`},
	{"HAProxy", "", `{ip}:53332 [{haproxy}] fe~ be/s1 0/0/7/14/21 200 113 - - ---- 2/1/0/0/0 0/0 "GET {path} HTTP/1.1"`},
	{"Istio", "", `[{iso}] "GET {path} HTTP/1.1" 200 - via_upstream - "-" 0 135 4 3 "-" "{agent}" "84961386-6d84-929d-98bd-c5aee93b5c88" "shop.example" ` +
		`"10.44.1.27:80" outbound|80||web.default.svc.cluster.local 10.44.1.23:37652 10.0.45.184:8080 {ip}:46520 - default`},
	{"AWS ALB", "", `h2 {iso} app/shop/50dc6c495c0c9188 {ip}:4431 10.0.0.2:80 0.001 0.020 0.000 200 200 80 512 "GET https://shop.example:443{path} HTTP/2.0" ` +
		`"{agent}" TLS_AES_128_GCM_SHA256 TLSv1.3 arn:aws:elasticloadbalancing:eu:1:targetgroup/t/1 "Root=1-a" "shop.example" "-" 0 {iso} "forward" "-" "-"`},
	{"IIS", "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n",
		"{date} {clock} 10.0.0.1 GET {path} - 80 - {ip} curl/8.5.0 - 200 0 0 15"},
	{"CloudFront", "", "{date}\t{clock}\tCDG50-P2\t703\t{ip}\tGET\td1.cloudfront.net\t{path}\t200\t-\tcurl/8.5.0\t-\t-\tMiss\tSOX4xwn4XV6Q4rgb7XiVGOHms\tshop.example\thttps\t62\t0.113\t-"},
	{"CSV", "time,client_ip,method,path,status,user_agent\n", `{iso},{ip},GET,{path},200,"{agent}"`},
	{"nginx JSON", "", `{"time_local":"{local}","remote_addr":"{ip}","request":"GET {path} HTTP/1.1","status":200,"body_bytes_sent":113,"http_user_agent":"{agent}"}`},
	{"Cloudflare", "", `{"ClientIP":"{ip}","ClientRequestHost":"shop.example","ClientRequestMethod":"GET","ClientRequestURI":"{path}",` +
		`"EdgeEndTimestamp":"{iso}","EdgeResponseBytes":113,"EdgeResponseStatus":200,"EdgeStartTimestamp":"{iso}","RayID":"3a6050bcbe121a87"}`},
	{"Google Cloud", "", `{"httpRequest":{"latency":"0.01s","remoteIp":"{ip}","requestMethod":"GET","requestUrl":"https://shop.example{path}","responseSize":"113",` +
		`"status":200,"userAgent":"{agent}"},"insertId":"1x2y3z","resource":{"type":"http_load_balancer"},"severity":"INFO","timestamp":"{iso}"}`},
	{"Caddy", "", `{"level":"info","ts":{unix},"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"{ip}","remote_port":"49440","proto":"HTTP/1.1",` +
		`"method":"GET","host":"shop.example","uri":"{path}","headers":{"Accept":["*/*"],"User-Agent":["{agent}"]}},"user_id":"","duration":0.003,"size":113,"status":200,"resp_headers":{"Server":["Caddy"]}}`},
	{"Kong", "", `{"request":{"method":"GET","uri":"{path}","size":75,"headers":{"host":"shop.example","user-agent":"{agent}"}},"response":{"status":200,"size":434},` +
		`"latencies":{"request":12,"kong":1,"proxy":11},"client_ip":"{ip}","started_at":{unix}}`},
}

const combined = `{ip} - - [{local}] "GET {path} HTTP/1.1" 200 113 "-" "{agent}"`

// compareFormats replays the same requests in each format.
func compareFormats(t *compare.T, stint, config string, lines int) {
	var measurements []func() float64
	var megabytes []float64
	var callers int // as the first format has them
	for _, format := range formats {
		path := filepath.Join(t.TempDir(), "access.log")
		megabytes = append(megabytes, float64(write(path, format.heading, format.line, lines))/1e6)
		measurements = append(measurements, func() float64 {
			r := run(stint, "replay", "--json", "--config", config, path)
			var report struct{ Requests, Callers int }
			compare.Must(json.Unmarshal(r.output, &report))
			if callers = cmp.Or(callers, report.Callers); report.Requests != lines || report.Callers != callers {
				t.Fatalf("%s: replay counted %d requests of %d, and %d callers of %d", format.name, report.Requests, lines, report.Callers, callers)
			}
			return r.wall
		})
	}
	seconds := compare.Interleave(*rounds, measurements...)
	table := compare.NewTable("format", "lines a second", "÷ combined", "MB a second")
	for i, format := range formats {
		table.Row(format.name, float64(lines)/seconds[i], compare.Times(seconds[0]/seconds[i]), megabytes[i]/seconds[i])
	}
	table.Print("Replay of the same requests in each format")
	worst := seconds[0] / slices.Max(seconds)
	compare.Target("the slowest format's speed over combined's", compare.Times(worst), "at least 0.5×", worst >= 0.5)
}

// write makes a log of 100 requests a second, and returns its size.
func write(path, heading, line string, lines int) int {
	text := []byte(heading)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the same log each time
	callers := rand.NewZipf(random, 1.1, 8, 99_999)
	name := regexp.MustCompile(`\{[a-z]+\}`)
	names, literals := name.FindAllString(line, -1), name.Split(line+"\n", -1)
	layouts := map[string]string{
		"{local}": "02/Jan/2006:15:04:05 -0700", "{haproxy}": "02/Jan/2006:15:04:05.000", "{iso}": "2006-01-02T15:04:05.000Z",
		"{date}": time.DateOnly, "{clock}": time.TimeOnly,
	}
	for i := range lines {
		at, caller := time.UnixMilli(1_740_000_000_000+int64(i)*10).UTC(), callers.Uint64()
		for j, name := range names {
			text = append(text, literals[j]...)
			switch name {
			case "{ip}":
				text = fmt.Appendf(text, "198.%d.%d.%d", 18+caller>>16, caller>>8&255, caller&255)
			case "{path}":
				text = fmt.Appendf(text, "/api/v1/items/%d", random.IntN(100_000))
			case "{agent}":
				text = append(text, "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"...)
			case "{unix}":
				text = fmt.Appendf(text, "%.3f", float64(at.UnixMilli())/1000)
			default:
				text = at.AppendFormat(text, layouts[name])
			}
		}
		text = append(text, literals[len(names)]...)
	}
	compare.Must(os.WriteFile(path, text, 0o600))
	return len(text)
}
