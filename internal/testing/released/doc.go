// Package released holds the tests that keep two promises to users: what a
// release stored still opens, and the Go names that its manual showed still
// compile. The tests use only the public API. With STINT_SOAK=1, one of them also
// builds the first release's binary, and runs it beside today's.
//
// The first release wrote the files in testdata/v1 by running writeHistory, and
// "stint apikey" for the key file. Users hold files like them, so never edit or
// regenerate one to make a test pass. A new format gets a new folder.
package released
