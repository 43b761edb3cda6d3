// Package hadoop reads Hadoop's command lines and answers in its words. It holds no logic of
// Shoal's: "fs" is a layer over the client, and a Streaming command line becomes a job's properties.
package hadoop

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// Version is the release of Hadoop whose behaviour this follows.
const Version = "3.4.2"

// Options are the generic ones, which any of Hadoop's commands takes first.
type Options struct {
	Properties      streaming.Properties
	files, archives []string
	Warnings        []string
}

var genericOptions = []string{"D", "conf", "fs", "jt", "files", "archives", "libjars", "tokenCacheFile"}

// optionName returns the name in an argument such as -input or --input, and any value that -D has joined to it.
func optionName(arg string) (name, joined string) {
	if len(arg) > 2 && strings.HasPrefix(arg, "-D") {
		return "D", arg[2:]
	} else if !strings.HasPrefix(arg, "-") {
		return "", ""
	}
	return strings.TrimPrefix(arg[1:], "-"), ""
}

// ParseOptions takes the generic options off the start of a command line.
func ParseOptions(args []string) (o Options, rest []string, err error) {
	o.Properties = streaming.Properties{}
	if fs := os.Getenv("fs_defaultFS"); fs != "" { // within a task, it is the job's
		o.Properties[streaming.DefaultFS] = fs
	}
	defined := streaming.Properties{} // these win over a file's, wherever they stand
	for ; len(args) > 0 && err == nil; args = args[1:] {
		name, value := optionName(args[0])
		if !slices.Contains(genericOptions, name) {
			break
		}
		if value == "" && len(args) < 2 {
			return o, nil, fmt.Errorf("-%s needs a value", name)
		} else if value == "" {
			value, args = args[1], args[1:]
		}
		switch name {
		case "D":
			err = define(defined, "-D", value)
		case "conf":
			err = readConfiguration(o.Properties, value)
		case "fs":
			defined[streaming.DefaultFS] = value
		case "files":
			o.files = append(o.files, value)
		case "archives":
			o.archives = append(o.archives, value)
		case "libjars":
			o.Warnings = append(o.Warnings, "-libjars is ignored, as no Java runs")
		}
	}
	for name, value := range defined {
		o.Properties[name] = value
	}
	o.Properties[streaming.User] = userName()
	return o, args, err
}

func define(properties streaming.Properties, option, setting string) error {
	name, value, ok := strings.Cut(setting, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return fmt.Errorf("%s takes NAME=VALUE, not %q", option, setting)
	}
	properties.Set(name, value)
	return nil
}

func readConfiguration(properties streaming.Properties, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return disk.Unreadable(path, err)
	}
	var file struct {
		XMLName    xml.Name `xml:"configuration"`
		Properties []struct {
			Name  string `xml:"name"`
			Value string `xml:"value"`
		} `xml:"property"`
	}
	decoder := xml.NewDecoder(f)
	decoder.CharsetReader = charset.NewReaderLabel
	if err := errors.Join(decoder.Decode(&file), f.Close()); err != nil {
		return fmt.Errorf("%s is not a configuration file of Hadoop's, in XML: %w", path, err)
	}
	for _, p := range file.Properties {
		if p.Value != "" { // as in Hadoop, an empty one is not set
			properties.Set(strings.TrimSpace(p.Name), p.Value)
		}
	}
	return nil
}

func userName() string {
	name := cmp.Or(os.Getenv("HADOOP_USER_NAME"), os.Getenv("USER"))
	if current, err := user.Current(); err == nil && os.Getenv("HADOOP_USER_NAME") == "" {
		name = current.Username[strings.LastIndexByte(current.Username, '\\')+1:]
	}
	return cmp.Or(name, "shoal")
}
