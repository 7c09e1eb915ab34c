# A consumer drive of 1 TB. With no timing line, it has the default drive's costs.
doorbell-profile 1
device block-bytes=512 blocks=1953525168 transfer-pages=32
