"""Writing the policy's CEL. `steps` puts the other modules' expressions in order."""
