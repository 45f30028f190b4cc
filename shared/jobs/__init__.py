"""Work that waits in the database: queues, leases, polling for what is due, and the life of a process."""
