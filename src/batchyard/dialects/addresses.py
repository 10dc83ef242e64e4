"""The list of addresses that a job's mail goes to."""

from batchyard.model import caps
from batchyard.model.addresses import check_address

_MOST_ADDRESSES = 100


def parse_addresses(text: str) -> tuple[str, ...]:
    caps.enforce(text.count(",") + 1, _MOST_ADDRESSES, "the number of addresses")
    return tuple(check_address(address.strip()) for address in text.split(","))
