// Package install checks the last commit as a user gets it. It installs Stint outside
// the checkout, from a release archive and from a git URL, and runs the README's commands.
//
// It runs only where STINT_INSTALL is set, as by "make install-check".
package install
