package model

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	featureArbitration, featurePower, featureTemperature, featureErrorRecovery = 0x01, 0x02, 0x04, 0x05
	featureWriteCache, featureQueues, featureCoalescing, featureVector         = 0x06, 0x07, 0x08, 0x09
	featureAtomicity, featureEvents                                            = 0x0a, 0x0b

	// The controller is always at roomKelvin. The other two are WCTEMP and CCTEMP.
	roomKelvin, warningKelvin, criticalKelvin = 298, 343, 358
	// temperatureWarning is a bit of the health log's first byte, and of featureEvents.
	temperatureWarning = 1 << 1
)

// plainFeatures has the bits that each feature keeps, of those that are one
// number. They are hints that the model has no use for, but for featureEvents.
var plainFeatures = [...]uint32{
	featureArbitration: 0xffffff07, featurePower: 0xe0, featureErrorRecovery: 0xffff,
	featureCoalescing: 0xffff, featureAtomicity: 1, featureEvents: 0xff | namespaceNotices,
}

// plainDefaults gives arbitration a burst with no limit, which is how the model fetches.
var plainDefaults = [len(plainFeatures)]uint32{featureArbitration: 7}

// features are what the host has set since the last reset. The zero value is the defaults. None can be saved.
type features struct {
	// plain has the bits that differ from plainDefaults.
	plain    [len(plainFeatures)]uint32
	cacheOff bool
	// upperKelvin is the upper threshold less warningKelvin, modulo 2^16.
	upperKelvin, lowerKelvin uint16
	// uncoalesced has a bit for each vector.
	uncoalesced uint64
}

func (c *Controller) hasFeature(id uint8) bool {
	return id >= featureArbitration && id <= featureEvents && id != 0x03 && (id != featureWriteCache || !c.config.NoCache)
}

func (f *features) isPastThreshold() bool {
	return roomKelvin >= f.upperKelvin+warningKelvin || roomKelvin <= f.lowerKelvin
}

func (c *Controller) queuesGranted() uint32 { return uint32(c.config.IOQueues-1) * 0x10001 }

// checkFeature checks the fields that Get Features and Set Features share.
func (c *Controller) checkFeature(command *nvme.Command) nvme.Status {
	id, value := uint8(command.Dword(10)), command.Dword(11)
	sensor, side := value>>16&0xf, value>>20&3
	switch {
	case !c.hasFeature(id),
		id == featureTemperature && (side > 1 || sensor != 0 && (sensor != 0xf || command.Opcode() == adminGetFeatures)),
		id == featureVector && int(uint16(value)) > c.config.IOQueues:
		return nvme.StatusInvalidField
	case id == featureErrorRecovery && command.Namespace() != c.config.Namespace && command.Namespace() != nvme.AllNamespaces:
		return nvme.StatusInvalidNamespace
	}
	return nvme.StatusSuccess
}

func (c *Controller) getFeature(command *nvme.Command) (uint32, nvme.Status) {
	const current, capabilities = 0, 3
	const isOfNamespace, isChangeable = 2, 4
	id, value, f := uint8(command.Dword(10)), command.Dword(11), c.features
	switch status, selected := c.checkFeature(command), command.Dword(10)>>8&7; {
	case status != nvme.StatusSuccess:
		return 0, status
	case selected > capabilities:
		return 0, nvme.StatusInvalidField
	case selected == capabilities:
		return isChangeable | flag(id == featureErrorRecovery, isOfNamespace), nvme.StatusSuccess
	case selected != current:
		f = features{}
	}
	switch id {
	case featureQueues:
		return c.queuesGranted(), nvme.StatusSuccess
	case featureWriteCache:
		return flag(!f.cacheOff, 1), nvme.StatusSuccess
	case featureTemperature:
		return uint32([...]uint16{f.upperKelvin + warningKelvin, f.lowerKelvin}[value>>20&1]), nvme.StatusSuccess
	case featureVector:
		return value&0xffff | flag(bit(f.uncoalesced, int(uint16(value))), 1<<16), nvme.StatusSuccess
	}
	return f.plain[id] ^ plainDefaults[id], nvme.StatusSuccess
}

func (c *Controller) setFeature(command *nvme.Command) (uint32, nvme.Status) {
	const save, powerState, unwrittenBlockErrors = 1 << 31, 0x1f, 1 << 16
	id, value, f := uint8(command.Dword(10)), command.Dword(11), &c.features
	switch status := c.checkFeature(command); {
	case status != nvme.StatusSuccess:
		return 0, status
	case command.Dword(10)&save != 0:
		return 0, statusNotSaveable
	case id == featurePower && value&powerState != 0, id == featureErrorRecovery && value&unwrittenBlockErrors != 0:
		return 0, nvme.StatusInvalidField
	}
	switch id {
	case featureQueues:
		return c.askForQueues(value)
	case featureWriteCache:
		if f.cacheOff = value&1 == 0; f.cacheOff {
			c.media.destage(everything, 0)
			c.flushBackend()
		}
	case featureTemperature:
		c.setThreshold(uint16(value), value>>20&1 == 0)
	case featureVector:
		f.uncoalesced = f.uncoalesced&^(1<<uint16(value)) | uint64(value>>16&1)<<uint16(value)
	default:
		f.plain[id] = value&plainFeatures[id] ^ plainDefaults[id]
	}
	return 0, nvme.StatusSuccess
}

// askForQueues grants all that there are, however many were asked for.
func (c *Controller) askForQueues(asked uint32) (granted uint32, _ nvme.Status) {
	if granted = c.queuesGranted(); c.config.Noise != 0 {
		granted = uint32(c.noise.Uint64()) &^ (1<<31 | 1<<15)
	}
	switch {
	case slices.ContainsFunc(c.completions[1:], func(q completionQueue) bool { return q.exists() }):
		return 0, nvme.StatusSequenceError
	case uint16(asked) == 0xffff || asked>>16 == 0xffff:
		return 0, nvme.StatusInvalidField
	}
	return granted, nvme.StatusSuccess
}

func (c *Controller) setThreshold(kelvin uint16, isUpper bool) {
	f := &c.features
	wasPast := f.isPastThreshold()
	if isUpper {
		f.upperKelvin = kelvin - warningKelvin
	} else {
		f.lowerKelvin = kelvin
	}
	if !wasPast && f.isPastThreshold() && f.plain[featureEvents]&temperatureWarning != 0 {
		c.raise(eventTemperature)
	}
}
