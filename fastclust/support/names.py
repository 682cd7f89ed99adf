"""What a column's name says about its cells.

Names are often run together in capitals, as CONTACTLASTNAME is, so the spaces are optional.
"""

import re

_PEOPLE = (
    "buyer|client|contact|cust|customer|emp|employee|guest|manager|member|owner|participant|"
    "patient|person|respondent|student|subject|user"
)
_THINGS = (
    "account|acct|case|device|invoice|item|order|product|record|row|sample|serial|session|store|"
    f"ticket|transaction|{_PEOPLE}"
)
_ID_WORDS = {"id", "ids", "uuid", "guid", "sku"}
_NUMBERED_THING = re.compile(f"(.* )?({_THINGS}) ?(id|no|nr|num|number|key|code)")
# These also end the names of measurements, such as NO and "atomic number".
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "code", "idx", *_THINGS.split("|")}
_CODE = re.compile(
    f"(.* |{_PEOPLE})?(zip|post(al)? ?code|(tele)?phone|fax)( ?(code|number|num|no|nr))?( ?[0-9])?"
)
_AMOUNT_WORDS = {
    *("amount", "area", "assets", "balance", "budget", "bytes", "cost", "count", "gdp", "income"),
    *("paid", "per", "pop", "population", "price", "profit", "revenue", "salary", "sales", "size"),
    *("spend", "total", "turnover", "value", "views", "volume"),
}
_PERSONAL = re.compile(
    r"(.*(first|last|full|given|family|middle|maiden|nick|fore|sur)name"
    f"|({_PEOPLE})*(name|[fl]name|email(address)?)"
    f"|({_PEOPLE}|billing|shipping|delivery|home|work|street|postal)*address(line)?)[0-9]?"
)
_REMARKS = re.compile("(.* )?(comment|remark|note|description)s?")


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def is_named_as_id(name: str) -> bool:
    words = words_of(name)
    return bool(_ID_WORDS & {words[0], words[-1]} or _NUMBERED_THING.fullmatch(" ".join(words)))


def is_named_as_key(name: str) -> bool:
    """Tell whether a name is that of an id, but not of a person's or a thing's, as QTR_ID is.

    Such a column may be the key to a short list of quarters, regions or states.
    """
    words = words_of(name)
    is_qualified = len(words) > 1 and "id" in (words[0], words[-1])
    return is_qualified and not re.fullmatch(f".*({_THINGS})s?(id)?", "".join(words))


def is_named_as_serial(name: str) -> bool:
    words = words_of(name)
    return words[-1] in _SERIAL_WORDS or words == ["index"]


def is_named_as_code(name: str) -> bool:
    return bool(_CODE.fullmatch(" ".join(words_of(name))))


def is_named_as_amount(name: str) -> bool:
    return bool(_AMOUNT_WORDS & set(words_of(name)))


def is_named_as_personal(name: str) -> bool:
    return bool(_PERSONAL.fullmatch("".join(words_of(name))))


def is_named_as_remarks(name: str) -> bool:
    return bool(_REMARKS.fullmatch(" ".join(words_of(name))))
