"""The public classes. Names, pandas and argument checks stop here."""
