"""Memory: buffers, the tensors and queues on them, and the copies between them."""
