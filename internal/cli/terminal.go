package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Confirm tells the person at a terminal of a doubt, and reports whether they want to go ahead.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, doubt string) bool {
	fmt.Fprint(out, doubt, " Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() { // so that Ctrl+C need not wait for a line
		line, _ := bufio.NewReader(in).ReadString('\n') // no line is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case text := <-answer:
		return text == "y" || text == "yes"
	case <-ctx.Done():
		return false
	}
}
