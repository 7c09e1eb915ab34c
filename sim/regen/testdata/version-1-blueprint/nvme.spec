operation FLUSH() permit op = FLUSH outcome ok -> req.done
