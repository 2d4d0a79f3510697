"""What can be recovered from a list of backups and WAL files. No I/O."""
