"""The client of the share socket: buffers in memory that the daemon shares with this process."""
