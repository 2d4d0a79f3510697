"""What `serve` and the CloudNativePG plugin share: watch caches, certificates, leases, metrics and logs."""
