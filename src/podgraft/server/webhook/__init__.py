"""The admission webhook: from an HTTPS request to a patch or a refusal."""
