package nvme

// Status is a completion's status code type (bits 10:8) and status code (bits 7:0).
type Status uint16

// StatusSuccess is the only status that means success.
const StatusSuccess Status = 0
