"""Backup and restore. docs/guides/backups.md describes the file.

`restore` applies the migrations that the file names, loads the rows, and then applies the rest. So a released
migration is never removed or squashed, and each must be able to run in a transaction. The tests open a data
folder and a backup of each release, from tests/released/.
"""
