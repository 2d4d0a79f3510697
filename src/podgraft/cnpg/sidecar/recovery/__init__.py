"""Works out what can be recovered from a list of backups and WAL files. It does no I/O."""
