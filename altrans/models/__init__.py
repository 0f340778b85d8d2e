"""Networks that the policy and the judges share."""
