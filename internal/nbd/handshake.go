package nbd

import (
	"encoding/binary"
	"fmt"
	"io"
)

const (
	greeting         = "NBDMAGICIHAVEOPT"
	optionMagic      = 0x49484156454f5054
	optionReplyMagic = 0x3e889045565a9

	fixedNewstyle = 1 << 0
	noZeroes      = 1 << 1

	optionExportName = 1
	optionAbort      = 2
	optionList       = 3
	optionInfo       = 6
	optionGo         = 7

	replyAck         = 1
	replyServer      = 2
	replyInfo        = 3
	replyUnsupported = 1<<31 | 1
	replyInvalid     = 1<<31 | 3

	infoExport    = 0
	infoBlockSize = 3

	// alwaysOffered is HAS_FLAGS, SEND_FLUSH, SEND_FUA and CAN_MULTI_CONN.
	alwaysOffered = 1<<0 | 1<<2 | 1<<3 | 1<<8
	offersTrim    = 1 << 5
	offersZero    = 1 << 6

	maxOptionBytes      = 64 << 10
	preferredBlockBytes = 4096
)

// negotiate reports whether the client went on to use the export.
func (c *client) negotiate() (chosen bool, err error) {
	if _, err := c.conn.Write(wire.AppendUint16([]byte(greeting), fixedNewstyle|noZeroes)); err != nil {
		return false, err
	}
	var flags uint32
	if err := binary.Read(c.in, wire, &flags); err != nil {
		return false, err
	}
	if flags&^noZeroes != fixedNewstyle {
		return false, fmt.Errorf("the client's flags %#x are not those of fixed newstyle", flags)
	}
	for {
		option, data, err := c.readOption()
		if err != nil {
			return false, err
		}
		answer, chosen := c.answer(option, data)
		if option == optionExportName && flags&noZeroes == 0 {
			answer = append(answer, make([]byte, 124)...)
		}
		_, err = c.conn.Write(answer)
		if option == optionAbort {
			return false, nil // the client need not wait for the answer
		}
		if err != nil || chosen {
			return chosen, err
		}
	}
}

func (c *client) readOption() (option uint32, data []byte, err error) {
	var header struct {
		Magic          uint64
		Option, Length uint32
	}
	if err := binary.Read(c.in, wire, &header); err != nil {
		return 0, nil, err
	}
	if header.Magic != optionMagic || header.Length > maxOptionBytes {
		return 0, nil, fmt.Errorf("a bad option, with magic %#x and %d bytes", header.Magic, header.Length)
	}
	data = make([]byte, header.Length)
	_, err = io.ReadFull(c.in, data)
	return header.Option, data, err
}

func (c *client) answer(option uint32, data []byte) (answer []byte, chosen bool) {
	reply := func(kind uint32, payload []byte) {
		answer = wire.AppendUint64(answer, optionReplyMagic)
		answer = append(appendWords(answer, option, kind, uint32(len(payload))), payload...)
	}
	switch option {
	case optionExportName:
		return c.appendExport(nil), true
	case optionAbort:
		reply(replyAck, nil)
	case optionList:
		if len(data) != 0 {
			reply(replyInvalid, nil)
			break
		}
		reply(replyServer, appendWords(nil, 0)) // one export, with an empty name
		reply(replyAck, nil)
	case optionInfo, optionGo:
		if !wellFormedInfoRequest(data) {
			reply(replyInvalid, nil)
			break
		}
		block := uint32(c.BlockBytes)
		reply(replyInfo, c.appendExport(wire.AppendUint16(nil, infoExport)))
		reply(replyInfo, appendWords(wire.AppendUint16(nil, infoBlockSize), block, max(block, preferredBlockBytes), MaxPayloadBytes))
		reply(replyAck, nil)
		chosen = option == optionGo
	default:
		reply(replyUnsupported, nil)
	}
	return answer, chosen
}

func (c *client) appendExport(to []byte) []byte {
	flags := uint16(alwaysOffered)
	if !c.NoTrim {
		flags |= offersTrim
	}
	if !c.NoZero {
		flags |= offersZero
	}
	return wire.AppendUint16(wire.AppendUint64(to, uint64(c.SizeBytes)), flags)
}

// wellFormedInfoRequest expects a counted name, then a counted list of 16-bit requests.
func wellFormedInfoRequest(data []byte) bool {
	if len(data) < 6 || wire.Uint32(data) > uint32(len(data)-6) {
		return false
	}
	list := data[4+wire.Uint32(data):]
	return len(list) == 2+2*int(wire.Uint16(list))
}

func appendWords(to []byte, words ...uint32) []byte {
	for _, word := range words {
		to = wire.AppendUint32(to, word)
	}
	return to
}
