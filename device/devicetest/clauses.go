package devicetest

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// Clause is a section of an NVMe specification. Other revisions number their sections differently.
type Clause struct {
	Document string `json:"document"`
	Revision string `json:"revision"`
	Section  string `json:"section"`
	Title    string `json:"title"`
}

func (c Clause) String() string {
	return fmt.Sprintf("%s, revision %s, section %s, %q", c.Document, c.Revision, c.Section, c.Title)
}

func inBase(section, title string) Clause {
	return Clause{"NVM Express Base Specification", "2.1", section, title}
}

func inCommandSet(section, title string) Clause {
	return Clause{"NVM Express NVM Command Set Specification", "1.0", section, title}
}

// Read a section in that revision before you add it here. A vendor will.
var (
	registersClause  = inBase("3.1.4", "Controller Properties")
	enableClause     = inBase("3.1.4.5", "Offset 14h: CC – Controller Configuration") // CC.EN: a reset spares what has completed
	resetClause      = inBase("3.7.2", "Controller Level Reset")
	submissionClause = inBase("4.1.1", "Admin Command and I/O Command Common SQE") // the NSID field
	completionClause = inBase("4.2.1", "Admin Command and I/O Command Common CQE")
	statusClause     = inBase("4.2.3.1", "Generic Command Status Definition")
	phaseClause      = inBase("4.2.4", "Phase Tag")
	prpClause        = inBase("4.3.1", "Physical Region Page Entry and List")
	identifyClause   = inBase("5.1.13", "Identify command")
	controllerClause = inBase("5.1.13.2.1", "Identify Controller Data Structure (CNS 01h)") // the MDTS field
	flushClause      = inBase("7.2", "Flush command")

	// Despite its title, this is also where a read must return the latest completed write.
	latestDataClause = inCommandSet("2.1.4.2", "AWUPF/NAWUPF")
	rangeClause      = inCommandSet("3.1.2", "NVM Command Set Specific Status Values")
	discardClause    = inCommandSet("3.2.3", "Dataset Management command")
	readClause       = inCommandSet("3.2.4", "Read command")
	writeClause      = inCommandSet("3.2.6", "Write command")
	zeroesClause     = inCommandSet("3.2.8", "Write Zeroes command")
)

// commandClauses define each I/O command. They are cited when one fails or never completes, whatever the case was about.
var commandClauses = map[nvme.Opcode]Clause{
	nvme.OpRead: readClause, nvme.OpWrite: writeClause, nvme.OpFlush: flushClause,
	nvme.OpWriteZeroes: zeroesClause, nvme.OpDatasetManagement: discardClause,
}
