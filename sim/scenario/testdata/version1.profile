# "A drive", firmware "1.0"
doorbell-profile 1
device block-bytes=4096 blocks=244190646 transfer-pages=64 zeroes-pages=512 discard-blocks=4194304 queue-entries=1024 doorbell-stride=1 atomic-blocks=2 deallocated=either no-cache
quirks distrust-fua no-write-zeroes no-discard
