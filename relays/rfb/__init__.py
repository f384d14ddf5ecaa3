"""The RFB wire format, without sockets. Standard library only."""
