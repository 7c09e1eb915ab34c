#include "textflag.h"

// The barriers cover the outer shareable domain, which is where devices are.
#define OSH $3

TEXT ·load(SB), NOSPLIT, $0-12
	MOVD  register+0(FP), R0
	MOVWU (R0), R1
	DMB   OSH // memory is touched only after the status that allows it was read
	MOVW  R1, ret+8(FP)
	RET

TEXT ·store(SB), NOSPLIT, $0-12
	MOVD  register+0(FP), R0
	MOVWU value+8(FP), R1
	DMB   OSH // commands are written, and completions read, before the doorbell
	MOVW  R1, (R0)
	RET
