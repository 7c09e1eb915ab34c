package workload

import (
	"strings"
	"testing"
)

func TestSnoopColumns(t *testing.T) {
	for text, want := range map[string]string{
		"0.000004001 db 812 sda W 16 4096 0.07":                      "write 16 8",
		"0.000004 db 812 sda R 16 4096 0.01 0.07":                    "read 16 8",
		"0.000004 db 812 sda W 16 4096 R 0.07":                       "write 16 8",
		"0.000004 db 812 sda W 16 1048576S 0.01 0.07":                "write 16 2048",
		"0.000004 db 812 sda R 16 4096 ? 0.07":                       "read 16 8",
		"0.000004 812 sda W 16 4096 0.07":                            "write 16 8",
		"0.000004 ? 0 sda W 16 4096 0.07":                            "write 16 8",
		"0.000004 1 x R 2 512 812 sda W 16 4096 0.07":                "write 16 8",
		"0.000004 db 812 Unknown WFSM 16 4096 -1.000 0.070":          "write 16 8 durable",
		"12:00:01.250 db 812 sda DS 16 4096 0.070":                   "discard 16 8",
		"0.000004 db 812 sda FF -1 0 0.070":                          "flush",
		"db 812 WS 8,0 16 4096 0.07":                                 "write 16 8",
		"51.100020 db 812 RM 8,0 16 4096 0.07":                       "read 16 8",
		"51.100020 51.100090 page cleaner 812 FWFS 8,0 16 4096 0.07": "flush, write 16 8 durable",
		"<idle> 0 FF 8,0 18446744073709551615 0 0,07":                "flush",
		"TIMESTAMP COMM PID DISK T SECTOR BYTES P QUE(ms) LAT(ms)\n" + "12:00:01.250 db 812 sda R 0 512 S 0.01 0.07": "read 0 1",
		"STARTs ENDs COMM PID TYPE DEV BLOCK BYTES LATms\n" + "51.100020 51.100090 db 812 R 8,0 0 512 0.07":          "read 0 1",
	} {
		var notes []string
		if strings.Contains(text, " sda R ") {
			notes = []string{`\d 1 R is taken as a read, though bcc`}
		}
		requireImport(t, text, ImportOptions{}, want, notes...)
	}
}

func TestSnoopRowsThatAreNoted(t *testing.T) {
	const bio, io = "0.000004 db 812 sda W 16 4096 0.07\n", "db 812 W 8,0 16 4096 0.07\n"
	requireImport(t, bio+"0.000005 ? 0 R 0 8 0.2\n0.000006 ? 0 <unknown> W 0 4096 0.2\n0.000007 udev 9 sr0 R -1 8 0.2\n0.000008 db 812 sda W 24 0 0.2\n",
		ImportOptions{}, "write 16 8", "2 2 a request whose disk and sector", "4 2 an event with no range")
	requireImport(t, bio+"0.000005 db 812 sda R 18446744073709551615 0 0.2\n", ImportOptions{}, "write 16 8, flush", "2 1 .* is taken as a flush")
	requireImport(t, io+"db 812 WS 8,0 0 0 0.2\ndb 812 N 8,0 0 0 0.2\n", ImportOptions{}, "write 16 8, flush", "2 1 .* is taken as a flush", "3 1 an event with no range")
	requireImport(t, bio+"Possibly lost 12 samples\n"+bio, ImportOptions{}, "write 16 8, write 16 8", "2 1 the tracer says that events were lost")
	requireImport(t, io+"^C\nEnding tracing...\nAnd again:\n"+io, ImportOptions{}, "write 16 8, write 16 8", "3 2 text between")
}

func TestSnoopRowsThatAreRefused(t *testing.T) {
	const bio, io = "0.000004 db 812 sda W 16 4096 0.07\n", "db 812 W 8,0 16 4096 0.07\n"
	for text, want := range map[string]string{
		"Attaching 4 probes...\nTIME(ms) DISK COMM PID LAT(ms)\n611 sda db 812 10\n": "t:2: the columns SECTOR and BYTES are missing, as in bpftrace's",
		bio + "0.000005 db 812 sda W 16 40":                                          "t:2: the line is cut short or damaged: biosnoop",
		bio + "0.000005 db 812 sda W 16 10485761200.50":                              "t:2: the line is cut short or damaged",
		bio + "0.000005 db 812 sdb W 16 4096 0.07":                                   `t:2: "sdb" is a second device`,
		strings.TrimSpace(bio) + " " + bio:                                           "t:1: several lines have run together",
		strings.TrimSpace(io) + io:                                                   "t:1: several lines have run together",
		bio + "noise\n" + bio:                                                        `t:2: "noise" is inside the trace`,
		"0.000005 db 812 sda W 16 100 0.07":                                          "t:1: 100 bytes at byte 8192 are not aligned",
		io + "db 812 W 8,0 16 40":                                                    "t:2: the line is cut short or damaged: iosnoop",
		"db 812 W 8,0 + 0 0.07":                                                      `t:1: the sector is "+"`,
		"db 812 D 8,0 16 2.14748e+09 0.07":                                           `t:1: the count of bytes is "2.14748e+09"`,
	} {
		requireRefusal(t, text, ImportOptions{}, want)
	}
}
