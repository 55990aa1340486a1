"""What a build stores: its files' names, their checksums, and the formats of older releases."""
