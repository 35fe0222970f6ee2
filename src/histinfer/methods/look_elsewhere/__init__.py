"""The look-elsewhere effect: how often background alone gives so large a q(0) at any signal point."""
