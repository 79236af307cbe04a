"""Arrays in, files out: the ONNX encoder, the bundle and the device runtime."""
