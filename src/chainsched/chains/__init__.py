"""Job chains: their nodes, and the pure decision of where an order goes next."""
