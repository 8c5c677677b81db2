package accesslog

import "slices"

// A Summary accounts for every line of a log that is not blank.
type Summary struct {
	Requests int64
	// Formats names the formats that the requests were in.
	Formats []string
	Skipped []Skip
	// Late counts the requests that were logged too late to be put in order.
	// Each was given the time of the request before it.
	Late int64
	// NoUnit counts the requests whose duration was not used, because it is not a number or its unit is not known.
	NoUnit int64
}

// A Skip is the lines that were passed over for one reason.
type Skip struct {
	// Reason finishes the sentence "The line …".
	Reason string `json:"reason"`
	Lines  int64  `json:"lines"`
	// File and Line locate the first of them.
	File string `json:"file"`
	Line int    `json:"line"`
}

// SkippedLines is the total of Skipped.
func (s *Summary) SkippedLines() (lines int64) {
	for _, skip := range s.Skipped {
		lines += skip.Lines
	}
	return lines
}

// MostlyUnread returns the commonest reason for skipping a line, if more lines could
// not be read than could. Those that are known not to be requests do not count.
func (s *Summary) MostlyUnread() (commonest Skip, mostly bool) {
	var unread int64
	for _, skip := range s.Skipped {
		if skip.Reason == errMessage.Error() {
			continue
		}
		unread += skip.Lines
		if skip.Lines > commonest.Lines {
			commonest = skip
		}
	}
	return commonest, unread > s.Requests
}

func (s *Summary) noteFormat(format string) {
	if !slices.Contains(s.Formats, format) {
		s.Formats = append(s.Formats, format)
	}
}

func (s *Summary) skip(skip Skip) {
	if i := slices.IndexFunc(s.Skipped, func(old Skip) bool { return old.Reason == skip.Reason }); i >= 0 {
		s.Skipped[i].Lines += skip.Lines
	} else {
		s.Skipped = append(s.Skipped, skip)
	}
}

func (s *Summary) add(other Summary) {
	s.Requests += other.Requests
	s.NoUnit += other.NoUnit
	for _, format := range other.Formats {
		s.noteFormat(format)
	}
	for _, skip := range other.Skipped {
		s.skip(skip)
	}
}
