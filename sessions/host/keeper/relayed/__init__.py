"""A keeper whose terminal is elsewhere. It adds the screen, the recording and many viewers."""
