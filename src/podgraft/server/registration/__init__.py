"""The MutatingWebhookConfiguration, and the certificates that it tells the API server to trust."""
