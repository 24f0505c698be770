"""Reading what users bring: tables, Stan JSON and programs."""
