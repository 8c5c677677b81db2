SUITES ?= $(notdir $(patsubst %/main.go,%,$(wildcard bench/*/main.go)))

.PHONY: test lint tools bench soak fuzz dist install-check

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

# Run it while nothing else does. STINT_SOAK_TIME=1s makes the fleets as short as their events allow.
soak:
	@STINT_TEST_ALL=1 scripts/install-tools redis
	STINT_SOAK=1 STINT_TEST_ALL=1 go test -count=1 ./internal/testing/released
	STINT_SOAK=1 STINT_TEST_ALL=1 go test -count=1 -v -timeout 0 ./internal/testing/soak

# For some tests, or for longer: make fuzz FUZZ=Import FUZZTIME=1000000x
fuzz:
	@scripts/fuzz

# For some platforms: make dist PLATFORMS="linux/amd64 darwin/arm64"
dist:
	@scripts/dist

# It checks the last commit, and not the working tree.
install-check:
	@STINT_TEST_ALL=1 scripts/install-tools redis
	STINT_INSTALL=1 STINT_TEST_ALL=1 go test -count=1 -v -timeout 30m ./internal/testing/install
