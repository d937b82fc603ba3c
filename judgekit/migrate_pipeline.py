"""Gate results, baselines and trends as earlier releases stored them."""

from typing import Any


def upgraded_release_check(record: Any) -> Any:
    """A result or baseline from when the gate and `rate` each had a format of their own."""
    if not isinstance(record, dict) or "command" in record:
        return record
    try:
        criteria = {name: _upgraded_rates(each) for name, each in record["criteria"].items()}
        is_gate = any("threshold" in each for each in criteria.values())
        return (
            record
            | _unnamed_release(record["time"])
            | {
                "command": "gate" if is_gate else "rate",
                "criteria": criteria,
                "groups": record.get("groups") or {},
                "baseline": None,
            }
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return record  # It is damaged, and validation will say where.


def upgraded_history_point(record: Any) -> Any:
    """A line of the gate's trend, which did not say which outputs it was about."""
    if not isinstance(record, dict) or "outputs_hash" in record:
        return record
    return record | _unnamed_release(record.get("time")) | {"by_tag": {}}


def _unnamed_release(time: object) -> dict[str, str]:
    return {"release": str(time)[:10], "outputs_hash": str(time)}


def _upgraded_rates(rates: dict[str, Any]) -> dict[str, Any]:
    """The status was not stored, and is worked out from the interval by today's rule."""
    corrected = rates.get("corrected") and rates["rate"].get("corrected")
    _, low, high = estimate = corrected or rates["rate"]["raw"]
    rates = rates | {"estimate": estimate, "basis": "correction" if corrected else "judge"}
    if (threshold := rates.get("threshold")) is not None:
        rates["status"] = (
            "green" if low >= threshold else "red" if high < threshold else "undecided"
        )
    return rates
