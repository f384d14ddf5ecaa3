"""Desktops in the browser: those of sandboxes, those that publishers offer, and saved ones."""
