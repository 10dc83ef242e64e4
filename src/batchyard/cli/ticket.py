"""What a classic command runs, with its caller's rights, when a queue asks for a ticket."""

import sys

import click

from batchyard.protocol.kerberos import make_token


@click.command(hidden=True)
@click.argument("service")
def ticket(service: str) -> None:
    """Write a GSSAPI token for SERVICE, made from your Kerberos credentials."""
    sys.stdout.buffer.write(make_token(service))
