"""The pgm-suite command. Modules here import the library inside commands, so --help is quick."""
