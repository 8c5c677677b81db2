SUITES ?= $(notdir $(patsubst %/main.go,%,$(wildcard bench/*/main.go)))

.PHONY: test lint tools bench soak fuzz dist

# Needs only Go. For some packages: make test PACKAGES="./policy ./shed"
test:
	@scripts/test

lint:
	@STINT_TEST_ALL=1 scripts/install-tools lint
	@scripts/lint

tools:
	@STINT_TEST_ALL=1 scripts/install-tools

# Run it while nothing else does. For one suite: make bench SUITES=memory
bench:
	@STINT_TEST_ALL=1 scripts/install-tools bench
	@for suite in $(SUITES); do printf '\n## %s\n' $$suite; go -C bench run ./$$suite || exit; done

soak:
	@STINT_TEST_ALL=1 scripts/install-tools bench
	STINT_SOAK=1 go test -count=1 -v -timeout 30m ./internal/testing/soak ./internal/testing/released

# A count, because before Go 1.27 a run with a time limit can fail as it ends (go.dev/issue/75804).
FUZZTIME ?= 50000x
fuzz:
	@grep -rE '^func Fuzz' --include='*_test.go' . | sed -E 's|^(.*)/[^/]*:func (Fuzz[A-Za-z0-9_]*).*|\1 \2|' | \
		while read -r dir name; do go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$dir || exit; done

dist:
	@scripts/dist
