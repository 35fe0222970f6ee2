"""Chunks of toys: their seeds, the threads and clusters that run them, and their store."""
