"""From a decoded picture to the pixels of a pinhole camera: undistorting and shrinking."""
