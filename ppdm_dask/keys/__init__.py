"""Secrets and what is made from them: hashes, pseudonyms, tokens, the key file and its ledger."""
