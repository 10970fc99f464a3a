"""The Python side of the verifier and the tracer. The binaries carry it, and unpack it on first use."""
