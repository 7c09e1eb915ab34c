#include "textflag.h"

// x86 keeps uncached accesses in order with all others, so no fence is needed.

TEXT ·load(SB), NOSPLIT, $0-12
	MOVQ register+0(FP), AX
	MOVL (AX), AX
	MOVL AX, ret+8(FP)
	RET

TEXT ·store(SB), NOSPLIT, $0-12
	MOVQ register+0(FP), AX
	MOVL value+8(FP), BX
	MOVL BX, (AX)
	RET
