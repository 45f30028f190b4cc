"""Background work that is stored in the database: queues, leases, polling for due rows, and a process's lifecycle."""
