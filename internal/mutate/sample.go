package main

// sample is what CI tries: a mutant or two for each rule of the mediator.
var sample = []string{
	"mediator.Mediator.validate/shift:now>=r.token.expires",
	"nvme.WRITE/any:lba",
}
