"""The sections of secondkey.yaml."""
