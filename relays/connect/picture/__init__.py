"""From frames to RFB rectangles."""
