# Prints what Linux and nvme-cli make of a controller, as lines of "name = value".
disk=$DOORBELL_DISK
cd /sys/class/nvme/nvme0 || exit 1

for name in cntrltype queue_count sqsize state transport; do echo "controller $name = $(cat $name)"; done
for name in nvme0n1/queue/*; do
	[ -f "$name" ] && echo "queue ${name##*/} = $(cat "$name" 2>/dev/null)"
done
for name in hwmon*/temp1_*; do echo "sensor ${name##*/} = $(cat "$name")"; done

for structure in id-ctrl id-ns smart-log fw-log; do
	nvme $structure "$disk" | awk -v name=$structure -F '[ \t]*:[ \t]*' '$2 != "" && /^[A-Za-z]/ { key = $1; sub(/^[^:]*:[ \t]*/, ""); sub(/ +$/, ""); print name " " key " = " $0 }'
done

# ask NAME ARGUMENTS... prints the result of a command, or else its status, whose bit 14 is Do Not Retry.
ask() {
	name=$1
	shift
	echo "$name = $(nvme "$@" 2>&1 </dev/zero | awk '/Success and result/ { print "result", $NF; exit } /NVMe status/ { sub(/.*\(/, ""); sub(/\).*/, ""); print "status", $0; exit }')"
}
admin() {
	name=$1
	shift
	ask "$name" admin-passthru "$disk" "$@"
}
io() {
	name=$1
	shift
	ask "$name" io-passthru "$disk" -n 1 "$@"
}

for feature in 0x01 0x02 0x03 0x04 0x05 0x06 0x07 0x08 0x09 0x0a 0x0b 0x0c 0x0e 0x16 0x19; do
	admin "feature $feature" -o 0x0a -n 1 -4 $feature -r -l 4096
done
for log in 0x00 0x01 0x02 0x03 0x04 0x05 0x06 0x12; do admin "log $log" -o 0x02 -n 0xffffffff -4 $((log | 15 << 16)) -r -l 64; done
for cns in 0x02 0x03 0x05 0x06 0x07 0x08 0x10 0x1c 0x7f; do admin "identify $cns" -o 0x06 -n 1 -4 $cns -r -l 4096; done
admin "identify namespace 0" -o 0x06 -n 0 -r -l 4096
admin "identify namespace 2" -o 0x06 -n 2 -r -l 4096
admin "log past its end" -o 0x02 -n 0xffffffff -4 $((2 | 15 << 16)) -6 4096 -r -l 64
admin "save a feature" -o 0x09 -4 0x80000006 -5 1
admin "default of the cache" -o 0x0a -4 0x106
admin "capabilities of the cache" -o 0x0a -4 0x306
admin "set arbitration" -o 0x09 -4 1 -5 3
admin "set queues too late" -o 0x09 -4 7 -5 0
admin "abort of no command" -o 0x08 -4 0x77770001
admin "abort in no queue" -o 0x08 -4 0x77770070
admin "delete no queue" -o 0x00 -4 7
admin "delete a queue in use" -o 0x04 -4 1
admin "unknown admin opcode" -o 0x7e

io "unknown opcode" -o 0x7c
io "read past the end" -o 0x02 -4 0x100000 -r -l 512
io "verify" -o 0x0c -4 8
io "write zeroes" -o 0x08 -4 8
io "compare, equal" -o 0x05 -4 8 -w -l 512
echo data | dd of="$disk" bs=512 seek=8 conv=sync,fsync 2>/dev/null
io "compare, unequal" -o 0x05 -4 8 -w -l 512
io "write uncorrectable" -o 0x04 -4 16
io "read of that" -o 0x02 -4 16 -r -l 512
echo "entries in the error log = $(nvme error-log "$disk" | grep -c 'error_count.*: [1-9]')"

nvme reset /dev/nvme0
echo "state after a reset = $(cat state)"
echo "data after a reset = $(dd if="$disk" bs=512 skip=8 count=1 iflag=direct 2>/dev/null | head -n 1)"
