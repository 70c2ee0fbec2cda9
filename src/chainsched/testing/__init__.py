"""Test schedules, retries and chains without sleeping."""

from chainsched.testing.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
