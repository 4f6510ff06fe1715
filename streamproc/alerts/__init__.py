"""Which events become messages, and the queue that delivers them."""
