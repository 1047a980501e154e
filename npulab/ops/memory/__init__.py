"""Memory: buffers, the tensors and queues on them, and the event ids that queues take."""
