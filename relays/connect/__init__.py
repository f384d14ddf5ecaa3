"""`crabfleet share`: a VNC server for the machine that it runs on."""
