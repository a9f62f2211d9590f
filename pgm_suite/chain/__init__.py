"""The chain engine: exact inference on ragged batches of sequences, at any order."""
