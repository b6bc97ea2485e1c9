"""Moves partners' videos from SFTP to S3, whole and once."""
