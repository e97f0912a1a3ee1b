"""The compiled engine: network and dynamics in one loop of vector code."""
