"""Reads the XML of SOS JobScheduler."""
