"""The gRPC services that the instance manager calls, and the periodic maintenance."""
