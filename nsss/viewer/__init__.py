"""A model in the browser, drawn by nsss's own renderer. Its modules need the viewer extra."""
