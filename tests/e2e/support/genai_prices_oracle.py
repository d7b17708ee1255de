"""What the genai-prices package says.

`prices` prints its data as a price file. `costs` reads a JSON list of {provider, flavor, model, reply} and prints
for each its dollars, or null where the package cannot price it.
"""

import dataclasses
import json
import sys
from datetime import date, time
from decimal import Decimal
from typing import Any

from genai_prices import Usage, calc_price
from genai_prices.data import providers

# The units that Backstop prices.
TOKEN_UNITS = {
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "output_reasoning_tokens",
}


def as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
    return {name.rstrip("_"): getattr(value, name) for name in names if getattr(value, name) is not None}


def cost_of(call: dict[str, Any]) -> dict[str, float] | None:
    provider = next(provider for provider in providers if provider.id == call["provider"])
    flavors = [extractor.api_flavor for extractor in provider.extractors or []]
    try:
        _, usage = provider.extract_usage(
            call["reply"], api_flavor=call["flavor"] if call["flavor"] in flavors else "default"
        )
        tokens = Usage(**{unit: count for unit, count in vars(usage).items() if unit in TOKEN_UNITS})
        return {
            name: float(calc_price(counts, call["model"], provider_id=provider.id).total_price)
            for name, counts in (("all", usage), ("tokens", tokens))
        }
    except (LookupError, ValueError):
        return None


if __name__ == "__main__":
    result = providers if sys.argv[1] == "prices" else [cost_of(call) for call in json.load(sys.stdin)]
    json.dump(result, sys.stdout, default=as_json)
