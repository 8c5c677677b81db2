package llmusage

import (
	"bytes"
	"slices"
	"strings"
)

// A string is media if it is all base64, perhaps as a data URL, and sits where a
// provider decodes it. Anywhere that a model would read it letter by letter, it is
// text, whatever it looks like.

const (
	// ImageTokens is the most that an image counts as. Models price one by its pixels.
	ImageTokens = 1600
	// fileBytesPerToken prices a document, a recording or a video by its base64.
	fileBytesPerToken = 400
	// soundBytesPerToken prices streamed speech: 20 tokens for a second of 24 kHz samples.
	soundBytesPerToken = 3200
)

var (
	// imageNames and fileNames hold media, themselves or in a member that is one of them.
	imageNames = namesOf("image images image_url input_image init_image mask b64_json partial_image_b64")
	fileNames  = namesOf("data url bytes bytesBase64Encoded file_data audio audio_url video video_url")
	// promptNames hold a request's text.
	promptNames = namesOf(`content text texts prompt suffix input inputs inputText system instructions output query message
		preamble role name title context description id tool_call_id call_id filename refusal thinking reasoning_content`)
	// Below these, the caller or the model chooses the names, and all is text.
	freeFormNames = namesOf(`tools functions toolConfig tool_config parameters schema input_schema response_format responseSchema
		response_schema responseJsonSchema format arguments args json documents chat_template_kwargs`)
	// These are the same, except at the top of a request.
	nestedFreeFormNames = namesOf("input response")
	// typeNames declare the type of the media beside or below them.
	typeNames = namesOf("media_type mime_type mimeType format filename")

	// The starts of PNG, JPEG and GIF in base64, and those of PDF, RIFF, MP3, Ogg and FLAC.
	imageStarts = []string{"data:image/", "iVBORw0KGgo", "/9j/", "R0lGOD"}
	fileStarts  = []string{"data:", "JVBERi0", "UklGR", "SUQz", "T2dnUw", "ZkxhQw"}
)

// A mediaKind says how a string is priced. Of two that are declared, the later in this list wins.
type mediaKind uint8

const (
	fileKind mediaKind = iota
	imageKind
	textKind
)

// kindOf is for a string at a path that starts at the top of a request or a response.
func kindOf(path []string, w *stringValue) mediaKind {
	name, declared := last(path), fileKind
	if w.foreign > 0 {
		header, _, _ := bytes.Cut(w.start, []byte(";base64,"))
		if !hasPrefix(header, "data:") || w.foreign != int64(len(header)+len(";base64,")) {
			return textKind
		}
		declared = declaredKind(header[len("data:"):])
	}
	named := imageNames[name] || fileNames[name]
	switch {
	case !named && (promptNames[name] || !hasPrefix(w.start, imageStarts...) && !hasPrefix(w.start, fileStarts...)),
		isFreeForm(path), len(path) == maxDepth:
		return textKind
	case named && (imageNames.anyOf(path) || hasPrefix(w.start, imageStarts...)):
		return max(declared, imageKind)
	}
	return declared
}

func isFreeForm(path []string) bool {
	return freeFormNames.anyOf(path) || nestedFreeFormNames.anyOf(path[1:])
}

// declaredKind reads a media type, a format or a file's name.
func declaredKind(declared []byte) mediaKind {
	s := strings.ToLower(string(declared))
	switch kind, subtype, _ := strings.Cut(s, "/"); {
	case kind == "image":
		return imageKind
	case kind == "text", kind == "application" && !hasPrefix([]byte(subtype), "pdf", "octet-stream", "msword", "vnd.", "ogg"),
		slices.Contains([]string{"txt", "md", "csv", "html"}, s[strings.LastIndexByte(s, '.')+1:]):
		return textKind
	}
	return fileKind
}

// isMediaType reports whether a body of this Content-Type is a picture, a sound or a film.
func isMediaType(mediaType string) bool {
	return hasPrefix([]byte(mediaType), "audio/", "image/", "video/")
}

// tokensOf prices media by the size of its base64.
func tokensOf(kind mediaKind, size int64) int64 {
	tokens := min(divideUp(size, bytesPerToken), ImageTokens)
	if kind == imageKind {
		return tokens
	}
	return max(tokens, size/fileBytesPerToken)
}

func hasPrefix(data []byte, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return len(data) >= len(p) && string(data[:len(p)]) == p })
}
