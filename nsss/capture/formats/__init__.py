"""One reader for each way of storing poses. Each returns a `Listing`, and opens no photo."""
