package engine_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/redisstore"
)

const (
	inBackground = `{"max_output_tokens":1024,"background":true}`
	reservation  = 11 + 1024
	queued       = `{"id":"resp_1","status":"queued","background":true,"usage":null}`
	finished     = `{"id":"resp_1","status":"completed","output":[{"content":[{"text":"hi"}]}],"usage":{"input_tokens":10000,"output_tokens":30000}}`
)

func TestBackgroundWorkIsChargedOnceToWhoStartedIt(t *testing.T) {
	b := load(t, app+"rules: {name: tokens, match: {method: POST}, by: user, rate: 100M/month, cost: llm}")
	b.ask(annPosts("/v1/responses", inBackground), modelReply{body: queued})
	b.ask(annGets("/v1/responses/resp_1"), modelReply{body: `{"id":"resp_1","status":"in_progress"}`})
	equal(t, b.used("ann"), reservation)

	var polls sync.WaitGroup
	for range 8 {
		polls.Go(func() { b.ask(call{path: "/v1/responses/resp_1", user: "bob"}, modelReply{body: finished}) })
	}
	polls.Wait()
	equal(t, b.used("ann"), 40_000)
	equal(t, b.used("bob"), 0)
}

// billed is what the metered rule "tokens" has recorded in a period.
func (b *bench) billed(period string) (sum int64) {
	page, err := b.Metered(b.t.Context(), policy.MeteredQuery{Rule: "tokens", Period: period})
	must(b.t, err)
	for _, row := range page.Rows {
		sum += int64(row.Used)
	}
	return sum
}

func TestWhatAJobCostsAsItIsFetched(t *testing.T) {
	type step struct {
		call
		modelReply
		used, billed int64
	}
	start, poll := step{annPosts("/v1/responses", inBackground), modelReply{body: queued}, reservation, 0}, annGets("/v1/responses/resp_1")
	created, essay := `{"type":"response.created","response":`+queued+`}`, strings.Repeat("the ", 3000)
	const (
		batch  = `{"requests":[{"params":{"max_tokens":5000}},{"params":{"max_tokens":5000}}]}`
		result = `{"custom_id":"a","result":{"type":"succeeded","message":{"content":[{"text":"hi"}],"usage":{"input_tokens":10,"output_tokens":90}}}}` + "\n"
	)
	results, longID := annGets("/v1/messages/batches/b1/results"), strings.Repeat("resp_", 80)

	for name, steps := range map[string][]step{
		"it used less than it reserved": {start, {poll, modelReply{body: `{"status":"completed","usage":{"input_tokens":4,"output_tokens":5}}`}, 9, 9}},
		"it failed":                     {start, {poll, modelReply{body: `{"status":"failed","usage":null}`}, 0, 0}},
		"it reports no usage":           {start, {poll, modelReply{body: `{"status":"completed","output":[{"text":"` + essay + `"}]}`}, 4011, 4011}},
		"it is cancelled": {
			start,
			{annPosts("/v1/responses/resp_1/cancel", ""), modelReply{body: `{"status":"cancelled","usage":null}`}, reservation, 0},
			{poll, modelReply{body: `{"status":"cancelled","usage":{"input_tokens":4,"output_tokens":5}}`}, 9, 9},
		},
		"the fetch fails": {start, {poll, modelReply{status: 500, body: `{"status":"failed"}`}, reservation, 0}, {poll, modelReply{body: finished}, 40_000, 40_000}},
		"the caller hangs up before the usage": {
			start,
			{poll, modelReply{body: `{"status":"completed","output":[{"text":"` + essay + `"}],"us`}, 4011, 0},
			{poll, modelReply{body: finished}, 40_000, 40_000},
		},
		"another upstream answers for it": {
			start,
			{annGets("/my-uploads/responses/resp_1"), modelReply{body: `{"status":"completed","usage":{"output_tokens":1}}`}, reservation, 0},
			{poll, modelReply{body: finished}, 40_000, 40_000},
		},
		"its own stream shows the usage": {
			{start.call, sse(created, `{"delta":"`+essay+`"}`, `{"response":`+finished+`}`), 40_000, 40_000},
			{poll, modelReply{body: finished}, 40_000, 40_000},
		},
		"its stream is cut, and taken up again": {
			{start.call, sse(created, `{"delta":"hi"}`), reservation, 0},
			{annGets("/v1/responses/resp_1?stream=true&starting_after=1"), sse(`{"response":` + finished + `}`), 40_000, 40_000},
		},
		"a stream that is not in the background is no job": {
			{annPosts("/v1/responses", `{"input":"hi"}`), sse(`{"response":{"id":"resp_1","status":"in_progress"}}`, `{"delta":"hi"}`), 6, 6},
			{poll, modelReply{body: finished}, 6, 6},
		},
		"its ID is long": {
			{start.call, modelReply{body: strings.Replace(queued, "resp_1", longID, 1)}, reservation, 0},
			{annGets("/v1/responses/" + longID), modelReply{body: finished}, 40_000, 40_000},
		},
		"a batch at Anthropic": {
			{annPosts("/v1/messages/batches", batch), modelReply{body: `{"id":"b1","processing_status":"in_progress"}`}, 10_019, 0},
			{annGets("/v1/messages/batches/b1"), modelReply{body: `{"id":"b1","processing_status":"ended"}`}, 10_019, 0},
			{results, modelReply{contentType: "application/binary", body: result}, 10_019, 0},
			{results, modelReply{contentType: "application/binary", body: result + result}, 200, 200},
			{results, modelReply{contentType: "application/binary", body: result + result}, 200, 200},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := load(t, tokenPolicy)
			for i, s := range steps {
				b.ask(s.call, s.modelReply)
				if used, billed := b.used("ann"), b.billed("current"); used != s.used || billed != s.billed {
					t.Fatalf("after step %d, %d are used and %d billed; want %d and %d", i+1, used, billed, s.used, s.billed)
				}
			}
		})
	}
}

func TestAJobIsKnownBeforeItsCallHasEnded(t *testing.T) {
	b := load(t, tokenPolicy)
	ticket := b.admit(annPosts("/v1/responses", inBackground))
	ticket.Watcher().Respond(stint.Response{Status: 200, Header: http.Header{"Content-Type": {"application/json"}}})
	ticket.Watcher().Relay([]byte(queued))
	b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished})
	ticket.End(stint.Outcome{Status: 200})
	equal(t, b.used("ann"), 40_000)
	equal(t, b.billed("current"), 40_000)
}

func TestAHandlersOwnCostClosesAJob(t *testing.T) {
	b := load(t, tokenPolicy)
	ticket := b.admit(annPosts("/v1/responses", inBackground))
	ticket.Watcher().Respond(stint.Response{Status: 200, Header: http.Header{"Content-Type": {"application/json"}}})
	ticket.Watcher().Relay([]byte(queued))
	ticket.End(stint.Outcome{Status: 200, Cost: 7, HasCost: true})
	b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished})
	equal(t, b.used("ann"), 7)
	equal(t, b.billed("current"), 7)
}

func TestAJobInMoneyIsPricedByItsModel(t *testing.T) {
	b := load(t, app+`prices: {m: {input: 1, output: 2}, default: {input: 100, output: 100}}
rules: {name: tokens, by: user, rate: $100/month, cost: llm, meter: true}`)
	b.ask(annPosts("/v1/responses", `{"model":"m",`+inBackground[1:]), modelReply{body: queued})
	b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished})
	page, err := b.Metered(t.Context(), policy.MeteredQuery{ByModel: true})
	must(t, err)
	if len(page.Rows) != 1 || page.Rows[0].Model != "m" || page.Rows[0].Used != 0.07 {
		t.Errorf("the bill is %+v, want 0.07 for the model m", page.Rows)
	}
}

func TestAJobThatNobodyFetchesIsBilledItsReservationAndThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := load(t, tokenPolicy)
		wait := func(d time.Duration) {
			b.pass(d)
			time.Sleep(11 * time.Minute)
		}
		b.ask(annPosts("/v1/responses", inBackground), modelReply{body: queued})
		b.ask(annPosts("/v1/responses", inBackground), modelReply{body: strings.Replace(queued, "resp_1", "resp_2", 1)})
		wait(24 * time.Hour)
		equal(t, b.billed("current"), 0)
		wait(time.Hour)
		wait(time.Hour)
		equal(t, b.billed("current"), 2*reservation)

		b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished})
		equal(t, b.billed("current"), 40_000+reservation)
		wait(29 * aDay)
		b.ask(annGets("/v1/responses/resp_2"), modelReply{body: finished})
		equal(t, b.billed("current"), 40_000+reservation)
	})
}

func TestAJobIsBilledInThePeriodInWhichItStarted(t *testing.T) {
	b := load(t, tokenPolicy)
	b.pass(31*aDay - time.Minute)
	b.ask(annPosts("/v1/responses", inBackground), modelReply{body: queued})
	b.pass(time.Hour)
	b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished})
	equal(t, b.billed("previous"), 40_000)
	equal(t, b.billed("current"), 0)
}

func TestACallerWithTooManyOpenJobsStartsNoMore(t *testing.T) {
	b := load(t, tokenPolicy)
	header := http.Header{"Content-Type": {"application/json"}}
	begin := func(user string, id int) bool {
		ticket := b.admit(call{method: "POST", user: user, body: inBackground})
		if ticket.Allowed {
			respond(&ticket, 200, header, fmt.Sprintf(`{"id":"resp_%d","status":"queued"}`, id))
		}
		return ticket.Allowed
	}
	earlier := ledger.Add("jobs1/counts", jobs.CallerOf("=ann"), jobs.MaxPerCaller-2)
	_, err := ledger.Of(b.lim.Store()).Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{earlier}})
	must(t, err)
	equal(t, begin("ann", 1), true)
	equal(t, begin("ann", 2), true)
	equal(t, begin("ann", -1), false)
	equal(t, begin("bob", -2), true)
	equal(t, b.do(annPosts("/v1/responses", hi)).Allowed, true)
	b.ask(annGets("/responses/resp_1"), modelReply{body: finished})
	equal(t, begin("ann", -1), true)
}

func TestAFleetChargesAJobOnceThoughRedisFails(t *testing.T) {
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	behindProxy := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	t.Cleanup(func() { behindProxy.Close() })
	node := func(client redis.UniversalClient) *bench {
		b := &bench{t: t}
		b.lim = stint.New(stint.Config{Store: redisstore.New(client, redisstore.Config{Timeout: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)})})
		t.Cleanup(func() { b.lim.Close() })
		return b.load(app + "rules: {name: tokens, by: user, rate: 100M/366day, algorithm: sliding-window, cost: llm, meter: true}")
	}
	one, two := node(server.Client()), node(behindProxy)
	charged := func(want int64) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint(want, " to be charged"), func() bool { return one.used("ann") == want && one.billed("current") == want })
	}

	one.ask(annPosts("/v1/responses", inBackground), modelReply{body: queued})
	var polls sync.WaitGroup
	for _, b := range []*bench{two, one, two, one, two, one} {
		polls.Go(func() { b.ask(annGets("/v1/responses/resp_1"), modelReply{body: finished}) })
	}
	polls.Wait()
	charged(40_000)

	one.ask(annPosts("/v1/responses", inBackground), modelReply{body: strings.Replace(queued, "resp_1", "resp_2", 1)})
	proxy.Set(redistest.LoseReply)
	two.ask(annGets("/v1/responses/resp_2"), modelReply{body: finished})
	equal(t, one.used("ann"), 40_000+reservation)
	proxy.Set(redistest.None)
	charged(80_000)
}

func TestStorageThatIsBilledByTimeIsRefusedUnderABudget(t *testing.T) {
	stores := []call{
		annPosts("/v1/vector_stores", "{}"), annPosts("/v1/vector_stores/vs_1", "{}"), annPosts("/v1/vector_stores/vs_1/files", "{}"),
		annPosts("/v1/vector_stores/vs_1/file_batches", "{}"), annPosts("/v1/containers", "{}"), annPosts("/v1beta/%63achedContents/", hi),
		{user: "ann", method: "PATCH", path: "/v1beta/cachedContents/c1"},
	}
	const budget = "prices: {default: {input: 1, output: 1}}\nrules:\n- {name: tokens, by: user, rate: 1M/month, cost: llm}\n- {name: budget, by: user, rate: $5/month, cost: llm}"
	b := load(t, app+budget)
	for _, c := range stores {
		if ticket := b.do(c); ticket.Allowed || ticket.Rule != "budget" || ticket.Answer.Status != 403 || !strings.Contains(ticket.Answer.Message, "by time") {
			t.Errorf("%s: allowed %t by %q with %+v", c.path, ticket.Allowed, ticket.Rule, ticket.Answer)
		}
	}
	others := []call{
		annGets("/v1/vector_stores/vs_1"), {user: "ann", method: "DELETE", path: "/v1beta/cachedContents/c1"},
		annPosts("/v1/files", "{}"), annPosts("/v1/vector_stores/vs_1/file_batches/b1/cancel", "{}"),
	}
	b.passes(len(others), 1, others...)

	b.load(tokenPolicy)
	b.passes(len(stores), 1, stores...)
}

func TestWorkThatCanBeNeitherSeenNorBoundedIsRefused(t *testing.T) {
	b := load(t, tokenPolicy)
	for want, calls := range map[string][]call{
		"A video": {
			annPosts("/v1/videos", hi), annPosts("/v1//%76ideos;x/", hi), annPosts("/v1/x/../VIDEOS", hi), annGets("/v1/videos?_method=POST"),
			annPosts("/async-invoke", hi), annPosts("/v1beta/models/veo%3ApredictLongRunning", hi),
		},
		"Fine-tuning":          {annPosts("/v1/fine_tuning/jobs", hi)},
		"A batch of this kind": {annPosts("/v1beta/models/g:batchGenerateContent", hi), annPosts("/model-invocation-job", hi)},
		"A run":                {annPosts("/v1/threads/runs", hi), annPosts("/v1/threads/t/runs", hi)},
		"An agent's session":   {annPosts("/v1/sessions", hi, "Anthropic-Version", "2023-06-01")},
		"straight to the provider": {
			annPosts("/v1/realtime/client_secrets", "{}"), annPosts("/v1/realtime", "v=0", "Content-Type", "application/sdp"),
		},
		"Set max_output_tokens": {annPosts("/v1/responses", `{"background":true}`), annPosts("/v1/responses", `{"background":true,"requests":[{"params":{"max_tokens":1}}]}`)},
		"one by one":            {annPosts("/v1/batches", `{"input_file_id":"f","max_tokens":1,"requests":[{"params":{"max_tokens":1}}]}`)},
	} {
		for _, c := range calls {
			if ticket := b.do(c); ticket.Allowed || ticket.Rule != "tokens" || ticket.Answer.Status != 403 || !strings.Contains(ticket.Answer.Message, want) {
				t.Errorf("%s: allowed %t with %+v, want %q", c.path, ticket.Allowed, ticket.Answer, want)
			}
		}
	}
	equal(t, b.used("ann"), 0)
	equal(t, b.do(annPosts("/v1/responses", `{"background":true,"max_output_tokens":200000000}`)).Allowed, false)
	b.passes(3, 1, annGets("/v1/videos"), annPosts("/v1/sessions", hi), annPosts("/v1/threads/t/messages", hi))

	b.load(app + `rules:
  - {name: tokens, by: user, rate: 1M/month, cost: llm, match: {not: {path: /v1/videos}}}
  - {name: trial, by: user, rate: 1M/month, cost: llm, over: shadow}`)
	b.passes(1, 1, annPosts("/v1/videos", hi))
}
